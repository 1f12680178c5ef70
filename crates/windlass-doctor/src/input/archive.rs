//! Opening archives and compression as streams. Nothing is written to disk.

use std::cell::Cell;
use std::fs::File;
use std::io::{
    BufReader, Cursor, Read, Seek, {self},
};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use liblzma::stream::{CONCATENATED, Stream};

use super::sink::Sink;
use super::{Shared, text};
use crate::harvest::Harvest;

/// A tar.gz is two layers, so this allows three of those within each other, and a compressed log in the last.
const MOST_LAYERS: u32 = 7;
const MOST_ENTRIES: u64 = 1_000_000;
/// Past a first allowance, input may expand to this many times its size. Real logs reach about fifty.
const MOST_EXPANSION: u64 = 400;
const ALLOWANCE: u64 = 64 << 20;
const LARGEST_DICTIONARY: u64 = 80 << 20;
/// A zip file's index is at its end, so one that is not a file of its own is held in memory.
const LARGEST_INNER_ZIP: u64 = 64 << 20;
const LONGEST_NAME: u64 = 64 << 10;
const ZIP: &[u8] = b"PK\x03\x04";

/// One file that was named, or was found in a folder, with all that is packed in it.
struct Opening<'a> {
    shared: Shared<'a>,
    harvest: &'a mut Harvest,
    meter: &'a Meter,
}

#[derive(Default)]
struct Meter {
    packed: Cell<u64>,
    expanded: Cell<u64>,
    entries: Cell<u64>,
}

/// Counts what passes through it, and fails once the meter is over its limit.
struct Metered<'a, R>(R, &'a Meter, &'a Cell<u64>);

impl Meter {
    fn check(&self) -> io::Result<()> {
        if self.expanded.get() > ALLOWANCE + self.packed.get().saturating_mul(MOST_EXPANSION) {
            Err(io::Error::other(format!(
                "it expands to over {MOST_EXPANSION} times its size"
            )))
        } else if self.entries.get() > MOST_ENTRIES {
            Err(io::Error::other(format!(
                "it holds over {MOST_ENTRIES} files"
            )))
        } else {
            Ok(())
        }
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check()?;
        self.0
            .read(buffer)
            .inspect(|count| self.2.set(self.2.get() + *count as u64))
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

pub(super) fn read_file(shared: Shared, harvest: &mut Harvest, name: &str, mut file: File) {
    let (mut start, meter) = ([0; ZIP.len()], &Meter::default());
    if file.read_exact_at(&mut start, 0).is_err() || start != ZIP {
        return read_stream(shared, harvest, name, &mut file);
    }
    if let Err(error) = (Opening {
        shared,
        harvest,
        meter,
    })
    .zip(name, BufReader::new(Metered(file, meter, &meter.packed)), 1)
    {
        harvest.cannot_read(name, format!("{error:#}"));
    }
}

pub(super) fn read_stream(
    shared: Shared,
    harvest: &mut Harvest,
    name: &str,
    stream: &mut dyn Read,
) {
    let meter = &Meter::default();
    if let Err(error) = (Opening {
        shared,
        harvest,
        meter,
    })
    .open(name, &mut Metered(stream, meter, &meter.packed), 0)
    {
        harvest.cannot_read(name, format!("{error:#}"));
    }
}

impl Opening<'_> {
    fn open(&mut self, name: &str, stream: &mut dyn Read, layers: u32) -> Result<()> {
        ensure!(
            layers <= MOST_LAYERS,
            "it is packed in over {MOST_LAYERS} layers"
        );
        let (meter, mut start) = (self.meter, Vec::with_capacity(512));
        stream.take(512).read_to_end(&mut start)?;
        let mut whole = start.as_slice().chain(stream);
        match start.as_slice() {
            // A command that failed leaves nothing, which must not pass for health.
            [] => Ok(()),
            [0x1f, 0x8b, ..] => {
                let inner = flate2::read::MultiGzDecoder::new(whole);
                self.open(
                    name,
                    &mut Metered(inner, meter, &meter.expanded),
                    layers + 1,
                )
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                let inner = liblzma::read::XzDecoder::new_stream(
                    whole,
                    Stream::new_stream_decoder(LARGEST_DICTIONARY, CONCATENATED)?,
                );
                self.open(
                    name,
                    &mut Metered(inner, meter, &meter.expanded),
                    layers + 1,
                )
            }
            _ if start.starts_with(ZIP) => {
                let mut bytes = Vec::new();
                whole.take(LARGEST_INNER_ZIP + 1).read_to_end(&mut bytes)?;
                ensure!(
                    bytes.len() as u64 <= LARGEST_INNER_ZIP,
                    "a zip file of over 64 MiB must be a file of its own"
                );
                self.zip(name, Cursor::new(bytes), layers + 1)
            }
            _ if start.get(257..262) == Some(b"ustar") => self.tar(name, &mut whole, layers + 1),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0xef, 0xbb, 0xbf, ..] => self.text(
                name,
                &mut DecodeReaderBytesBuilder::new().strip_bom(true).build(whole),
            ),
            [b'B', b'Z', b'h', b'1'..=b'9', ..]
            | [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [b'7', b'z', 0xbc, 0xaf, ..] => {
                anyhow::bail!("it is packed with neither gzip, xz nor zip; unpack it first")
            }
            // A log can begin with zeros, where it was cut while it was open.
            _ if start.contains(&0) && !text::is_log(name) => {
                self.harvest.binary_files += 1;
                Ok(())
            }
            _ => self.text(name, &mut whole),
        }
    }

    fn text(&mut self, name: &str, stream: &mut dyn Read) -> Result<()> {
        text::read(&mut Sink::new(self.shared, self.harvest, name), stream)?;
        self.harvest.files += 1;
        Ok(())
    }

    /// Fails only for what ends the whole archive.
    fn entry(
        &mut self,
        archive: &str,
        path: &[u8],
        content: &mut dyn Read,
        layers: u32,
    ) -> Result<()> {
        let name = format!(
            "{archive}!{}",
            String::from_utf8_lossy(path)
                .replace('\\', "/")
                .trim_start_matches("./")
        );
        self.meter.entries.set(self.meter.entries.get() + 1);
        let opened = self.open(&name, content, layers);
        self.meter.check()?;
        opened.unwrap_or_else(|error| self.harvest.cannot_read(&name, format!("{error:#}")));
        Ok(())
    }

    /// The headers are read raw, since the library would hold a long name in memory whatever its size.
    fn tar(&mut self, name: &str, stream: &mut dyn Read, layers: u32) -> Result<()> {
        let (mut tar, mut long_name) = (tar::Archive::new(stream), None);
        for entry in tar.entries()?.raw(true) {
            let mut entry = entry
                .ok()
                .context("it is cut short or damaged; the files before that were read")
                .or_else(|damage| self.meter.check().map_err(Into::into).and(Err(damage)))?;
            let kind = entry.header().entry_type();
            if kind.is_gnu_longname() || kind.is_pax_local_extensions() {
                let mut data = Vec::new();
                entry.by_ref().take(LONGEST_NAME).read_to_end(&mut data)?;
                let in_pax = tar::PaxExtensions::new(&data)
                    .flatten()
                    .find(|it| it.key_bytes() == b"path");
                let plain = data
                    .split(|byte| *byte == 0)
                    .next()
                    .filter(|_| kind.is_gnu_longname());
                long_name = plain
                    .or(in_pax.map(|it| it.value_bytes()))
                    .map(<[u8]>::to_vec)
                    .or(long_name);
            } else if kind.is_gnu_sparse() {
                let path = long_name
                    .take()
                    .unwrap_or_else(|| entry.header().path_bytes().into_owned());
                self.harvest.cannot_read(
                    &format!("{name}!{}", String::from_utf8_lossy(&path)),
                    "it is a sparse file; unpack it first",
                );
            } else if let (path, true) = (long_name.take(), kind.is_file()) {
                let path = path.unwrap_or_else(|| entry.header().path_bytes().into_owned());
                self.entry(name, &path, &mut entry, layers)?;
            }
        }
        // Only the end of a compressed stream shows that it has not been altered.
        io::copy(tar.into_inner(), &mut io::sink())
            .map(drop)
            .context("it is damaged")
    }

    fn zip(&mut self, name: &str, file: impl Read + Seek, layers: u32) -> Result<()> {
        let (mut zip, meter) = (
            zip::ZipArchive::new(file).context("it is cut short or damaged")?,
            self.meter,
        );
        for index in 0..zip.len() {
            match zip.by_index(index) {
                Ok(entry) if entry.is_file() => {
                    let path = entry.name_raw().to_vec();
                    self.entry(
                        name,
                        &path,
                        &mut Metered(entry, meter, &meter.expanded),
                        layers,
                    )?;
                }
                Ok(_) => {}
                Err(error) => self
                    .harvest
                    .cannot_read(&format!("{name}, its file number {}", index + 1), error),
            }
        }
        Ok(())
    }
}
