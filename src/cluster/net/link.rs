//! A socket, plain or under TLS, that one thread can read while another writes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use rustls::{ClientConnection, Connection, ServerConnection};

use super::secret::{SERVER_NAME, Secret};

const READ_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Link {
    pub socket: Arc<TcpStream>,
    tls: Option<Arc<Tls>>,
}

/// The session is never locked while the socket blocks.
struct Tls {
    session: Mutex<Connection>,
    /// What has been received and not decrypted, and what is being sent.
    incoming: Mutex<io::Cursor<Vec<u8>>>,
    outgoing: Mutex<Vec<u8>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("not poisoned")
}

impl Link {
    pub fn plain(socket: TcpStream) -> Link {
        Link { socket: socket.into(), tls: None }
    }

    /// Fails unless the server has the token.
    pub fn client(socket: TcpStream, secret: &Secret) -> io::Result<Link> {
        let name = SERVER_NAME.try_into().expect("a valid name");
        Link::secure(socket, ClientConnection::new(secret.client.clone(), name).map_err(io::Error::other)?.into())
    }

    pub fn server(socket: TcpStream, secret: &Secret) -> io::Result<Link> {
        Link::secure(socket, ServerConnection::new(secret.server.clone()).map_err(io::Error::other)?.into())
    }

    fn secure(mut socket: TcpStream, mut session: Connection) -> io::Result<Link> {
        while session.is_handshaking() {
            session.complete_io(&mut socket)?;
        }
        let tls = Tls { session: session.into(), incoming: Mutex::default(), outgoing: Mutex::default() };
        Ok(Link { socket: socket.into(), tls: Some(tls.into()) })
    }

    fn send<T>(&self, tls: &Tls, prepare: impl FnOnce(&mut Connection) -> io::Result<T>) -> io::Result<T> {
        let (mut outgoing, mut session) = (lock(&tls.outgoing), lock(&tls.session));
        let prepared = prepare(&mut session)?;
        outgoing.clear();
        while session.wants_write() {
            session.write_tls(&mut *outgoing)?;
        }
        drop(session);
        (&*self.socket).write_all(&outgoing).map(|()| prepared)
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else { return (&*self.socket).read(buffer) };
        let mut incoming = lock(&tls.incoming);
        loop {
            match lock(&tls.session).reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            if incoming.position() == incoming.get_ref().len() as u64 {
                let mut bytes = std::mem::take(&mut *incoming).into_inner();
                bytes.resize(READ_BYTES, 0);
                let count = (&*self.socket).read(&mut bytes)?;
                bytes.truncate(count);
                *incoming = io::Cursor::new(bytes);
            }
            let mut session = lock(&tls.session);
            session.read_tls(&mut *incoming)?;
            session.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &self.tls {
            Some(tls) => self.send(tls, |session| session.writer().write(bytes)),
            None => (&*self.socket).write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl timely::communication::allocator::zero_copy::stream::Stream for Link {
    fn try_clone(&self) -> io::Result<Link> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.tls.iter().try_for_each(|tls| {
            self.send(tls, |session| {
                session.send_close_notify();
                Ok(())
            })
        })?;
        self.socket.shutdown(how)
    }
}
