//! Taking programs out of downloads.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use windlass_linux::{Context, files};

use crate::Result;
use crate::error::fail;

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
            let is_payload = |index: &usize| {
                let entry = zip.by_index(*index);
                entry.is_ok_and(|entry| entry.name_raw().starts_with(b"pkg-"))
            };
            let payload = (0..3)
                .find(is_payload)
                .context("it is a zip file, but not a conda package")?;
            copy_out(zstd::Decoder::new(zip.by_index(payload)?)?, paths, folder)
        }
        b"\x1f\x8b" => copy_out(flate2::bufread::MultiGzDecoder::new(file), paths, folder),
        b"\x7fE" | b"#!" if let [path] = paths => place(file, path.as_ref(), folder),
        _ => fail("it is no .conda, .tar.bz2 or .tar.gz archive, nor one program"),
    }
}

fn copy_out(tar: impl Read, paths: &[String], folder: &Path) -> Result<()> {
    let mut missing: Vec<_> = paths.iter().map(Path::new).collect();
    let mut tar = tar::Archive::new(tar);
    let mut entries = tar.entries()?;
    while !missing.is_empty()
        && let Some(entry) = entries.next()
    {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        let path = path.strip_prefix(".").unwrap_or(&path);
        if missing.contains(&path) && entry.header().entry_type().is_file() {
            place(entry, path, folder)?;
            missing.retain(|wanted| *wanted != path);
        }
    }
    if !missing.is_empty() {
        return fail(format!("it does not hold {missing:?}"));
    }
    Ok(())
}

fn place(mut program: impl Read, path: &Path, folder: &Path) -> Result<()> {
    let target = folder.join(path.file_name().context("a program has no name")?);
    let mut draft = files::draft(&target)?;
    std::io::copy(&mut program, &mut draft)?;
    Ok(files::commit(draft, &target, 0o755)?)
}
