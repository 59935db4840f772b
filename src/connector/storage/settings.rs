//! How HDFS, YARN and S3 are reached: Hadoop's configuration, and AWS's variables and profile.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

/// Hadoop's own limit on variables within variables.
const MAX_SUBSTITUTIONS: usize = 20;
/// Hadoop's keys, and the variables that they stand for.
const S3A: [(&str, &str); 5] = [
    ("fs.s3a.access.key", "aws_access_key_id"),
    ("fs.s3a.secret.key", "aws_secret_access_key"),
    ("fs.s3a.session.token", "aws_session_token"),
    ("fs.s3a.endpoint", "aws_endpoint_url"),
    ("fs.s3a.endpoint.region", "aws_region"),
];

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// It holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub hadoop: BTreeMap<String, String>,
    /// By the names of the variables, in lower case.
    pub aws: BTreeMap<String, String>,
}

impl Settings {
    pub fn get() -> io::Result<&'static Settings> {
        if let Some(settings) = SETTINGS.get() {
            return Ok(settings);
        }
        let hadoop = hadoop()?;
        let from_hadoop = S3A.iter().filter_map(|(key, name)| Some((name.to_string(), hadoop.get(*key)?.clone())));
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.to_str()?.to_lowercase(), value.into_string().ok()?)));
        let mut aws = BTreeMap::new();
        for source in
            [from_hadoop.collect(), profile()?, variables.filter(|(name, _)| name.starts_with("aws_")).collect()]
        {
            // A session token belongs to the key that came with it.
            if source.contains_key("aws_access_key_id") {
                aws.remove("aws_session_token");
            }
            aws.extend(source);
        }
        Ok(SETTINGS.get_or_init(|| Settings { hadoop, aws }))
    }

    /// Makes this process use another's settings.
    pub fn adopt(self) {
        _ = SETTINGS.set(self);
    }

    /// Hadoop's default file system, unless that is each host's own disk.
    pub fn shared_file_system(&self) -> Option<&str> {
        self.hadoop("fs.defaultFS").filter(|root| !root.starts_with("file:"))
    }

    pub fn uses_kerberos(&self) -> bool {
        self.hadoop("hadoop.security.authentication").is_some_and(|method| method.eq_ignore_ascii_case("kerberos"))
    }

    pub fn hadoop(&self, key: &str) -> Option<&str> {
        self.hadoop.get(key).map(|value| value.trim())
    }
}

fn hadoop() -> io::Result<BTreeMap<String, String>> {
    let folder = ["HADOOP_CONF_DIR", "YARN_CONF_DIR"].into_iter().find_map(|name| std::env::var(name).ok());
    let raw = hadoop_native::config::Configuration::new(folder, None)
        .map_err(|error| io::Error::other(format!("Hadoop's configuration cannot be read: {error}")))?;
    let variable = Regex::new(r"\$\{([^}$ ]+)\}").expect("valid");
    let look_up = |found: &Captures| match &found[1] {
        "user.name" => std::env::var("USER").ok(),
        name => {
            name.strip_prefix("env.").map_or_else(|| raw.get(name).map(String::from), |name| std::env::var(name).ok())
        }
    };
    let substitute = |text: String| {
        variable.replace_all(&text, |found: &Captures| look_up(found).unwrap_or(found[0].into())).into_owned()
    };
    Ok(raw
        .iter()
        .map(|(key, value)| (key.into(), (0..MAX_SUBSTITUTIONS).fold(value.into(), |text, _| substitute(text))))
        .collect())
}

fn profile() -> io::Result<BTreeMap<String, String>> {
    let (name, mut settings) = (std::env::var("AWS_PROFILE").unwrap_or("default".into()), BTreeMap::new());
    for (variable, usual) in [("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")] {
        let path = std::env::var_os(variable).map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(usual)));
        let Some(path) = path.filter(|path| path.exists()) else { continue };
        let file = ini::Ini::load_from_file_noescape(&path)
            .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        let section = file.section(Some(format!("profile {name}"))).or(file.section(Some(&name)));
        settings.extend(
            section
                .into_iter()
                .flatten()
                .map(|(key, value)| (format!("aws_{}", key.trim_start_matches("aws_")), value.into())),
        );
    }
    Ok(settings)
}
