//! The weights' file, from Hugging Face.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::checkpoint::Checkpoint;

const REPOSITORY: &str = "timm/resnet18.a1_in1k";
pub const FILE: &str = "model.safetensors";
/// Twice the file's size.
const MOST_BYTES: u64 = 100 << 20;
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

/// The file in `cache`, to which it is downloaded once.
pub fn fetch(cache: &Path) -> Result<PathBuf> {
    let folder = cache.join(REPOSITORY);
    if !folder.join(FILE).exists() {
        let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let url = format!("{}/{REPOSITORY}/resolve/main/{FILE}", hub.trim_end_matches('/'));
        eprintln!("downloading {REPOSITORY} (47 MB) to {}", folder.display());
        download(&url, &folder).with_context(|| format!("cannot download {url}"))?;
    }
    Ok(folder.join(FILE))
}

/// The file gets its name only once it is whole, so a failed download is tried again next time.
fn download(url: &str, folder: &Path) -> Result<()> {
    let system_roots = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = Agent::config_builder().timeout_connect(PATIENCE).timeout_recv_response(PATIENCE);
    let mut response = config.tls_config(system_roots).build().new_agent().get(url).call()?;
    let bytes = response.body_mut().with_config().limit(MOST_BYTES).read_to_vec()?;
    Checkpoint::parse(&bytes)?;

    fs::create_dir_all(folder)?;
    let file = NamedTempFile::new_in(folder)?;
    fs::write(&file, bytes)?;
    file.persist(folder.join(FILE))?;
    Ok(())
}
