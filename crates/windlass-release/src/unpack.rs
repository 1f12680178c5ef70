//! Taking programs out of conda's two archive formats.

use std::{
    fs::File,
    io::{BufReader, Read, Seek},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use windlass_system::files;

/// Copies the files at `paths` in `archive` into `folder`, under their file names. Nothing else is unpacked.
pub(crate) fn programs(archive: &Path, paths: &[String], folder: &Path) -> Result<()> {
    let mut file = BufReader::new(File::open(archive)?);
    let mut magic = [0; 2];
    file.read_exact(&mut magic)?;
    file.rewind()?;
    match &magic {
        b"BZ" => copy_out(bzip2::bufread::MultiBzDecoder::new(file), paths, folder),
        b"PK" => {
            let mut zip = zip::ZipArchive::new(file)?;
            let is_payload = |index: &usize| zip.by_index(*index).is_ok_and(|it| it.name_raw().starts_with(b"pkg-"));
            let payload = (0..3).find(is_payload).context("it is a zip file, but not a conda package")?;
            copy_out(zstd::Decoder::new(zip.by_index(payload)?)?, paths, folder)
        }
        _ => bail!("it is neither a .conda nor a .tar.bz2 archive"),
    }
}

fn copy_out(tar: impl Read, paths: &[String], folder: &Path) -> Result<()> {
    let mut missing: Vec<_> = paths.iter().map(Path::new).collect();
    let mut tar = tar::Archive::new(tar);
    let mut entries = tar.entries()?;
    while !missing.is_empty()
        && let Some(entry) = entries.next()
    {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(name) =
            path.file_name().filter(|_| missing.contains(&&*path) && entry.header().entry_type().is_file())
        {
            let mut draft = files::draft(&folder.join(name))?;
            std::io::copy(&mut entry, &mut draft)?;
            files::commit(draft, &folder.join(name), 0o755)?;
            missing.retain(|wanted| *wanted != path);
        }
    }
    ensure!(missing.is_empty(), "it does not hold {missing:?}");
    Ok(())
}
