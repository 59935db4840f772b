//! An HTTP server on loopback that sees each request, and delays it, answers it, or passes it on.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

/// It gets a request's head, and may give the status and headers of an empty answer.
type Hook = dyn Fn(&str) -> Option<&'static str> + Send + Sync;

/// Gives its URL. What the hook does not answer goes to the `server` at that URL.
pub fn start(server: Option<String>, hook: impl Fn(&str) -> Option<&'static str> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let hook: Arc<Hook> = Arc::new(hook);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let hook = hook.clone();
            let server = server.clone();
            std::thread::spawn(move || serve(client, server.as_deref(), hook.as_ref()));
        }
    });
    url
}

fn serve(mut client: TcpStream, server: Option<&str>, hook: &Hook) -> io::Result<()> {
    let mut requests = BufReader::new(client.try_clone()?);
    let mut server = server.map(|url| connect(url, &client)).transpose()?;
    while let Some((head, body)) = next_request(&mut requests)? {
        match (hook(&head), &mut server) {
            (None, Some(server)) => server.write_all(&[head.as_bytes(), &body].concat())?,
            (answer, _) => {
                write!(client, "HTTP/1.1 {}\r\ncontent-length: 0\r\n\r\n", answer.unwrap_or("403 Forbidden"))?
            }
        }
    }
    server.map_or(Ok(()), |server| server.shutdown(Shutdown::Both))
}

/// The server's answers go straight to the client.
fn connect(url: &str, client: &TcpStream) -> io::Result<TcpStream> {
    let server = TcpStream::connect(url.trim_start_matches("http://"))?;
    let mut answers = server.try_clone()?;
    let mut client = client.try_clone()?;
    std::thread::spawn(move || {
        _ = io::copy(&mut answers, &mut client);
        client.shutdown(Shutdown::Both)
    });
    Ok(server)
}

fn next_request(requests: &mut BufReader<TcpStream>) -> io::Result<Option<(String, Vec<u8>)>> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if requests.read_line(&mut head)? == 0 {
            return Ok(None);
        }
    }
    let len = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; len.unwrap_or(0)];
    requests.read_exact(&mut body)?;
    Ok(Some((head, body)))
}
