//! A throwaway authority, and a server certificate from it for 127.0.0.1.

use std::path::{Path, PathBuf};

use super::{program, succeed};

/// Three PEM files.
pub struct Certificate {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Certificate {
    pub fn make(folder: &Path) -> Certificate {
        let request = |args: &str| {
            let common = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
            let mut openssl = program("openssl");
            succeed(openssl.current_dir(folder).args(common.split(' ')).args(args.split(' ')));
        };
        request("-subj /CN=authority -keyout authority.key -out authority.pem");
        request(
            "-subj /CN=server -keyout server.key -out server.pem -CA authority.pem \
             -CAkey authority.key -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:FALSE",
        );
        Certificate {
            authority: folder.join("authority.pem"),
            certificate: folder.join("server.pem"),
            key: folder.join("server.key"),
        }
    }
}
