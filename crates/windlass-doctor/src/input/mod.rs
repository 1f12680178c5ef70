//! Reading whatever a user has. Each file is known by its content, and one that is corrupt costs only itself.

mod archive;
mod json;
pub(crate) mod live;
mod sink;
mod text;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use walkdir::WalkDir;

use crate::Catalogue;
use crate::harvest::Harvest;

/// The size in bytes of the largest object that is read.
const LARGEST_OBJECT: usize = 8 << 20;
const DEEPEST_FOLDER: usize = 64;
const MOST_THREADS: usize = 4;

/// What the readers of one examination share.
#[derive(Clone, Copy)]
struct Shared<'a> {
    catalogue: &'a Catalogue,
    /// The bytes that the objects so far take.
    weight: &'a AtomicUsize,
}

pub(crate) fn stream(
    catalogue: &Catalogue,
    harvest: &mut Harvest,
    name: &str,
    mut stream: impl Read,
) {
    archive::read_stream(
        Shared {
            catalogue,
            weight: &weight_of(harvest),
        },
        harvest,
        name,
        &mut stream,
    );
}

fn weight_of(harvest: &Harvest) -> AtomicUsize {
    harvest
        .objects
        .iter()
        .map(|(_, object)| object.weight())
        .sum::<usize>()
        .into()
}

/// Links within a folder are not followed, since a dump's could lead anywhere.
pub(crate) fn paths(catalogue: &Catalogue, paths: &[PathBuf]) -> Harvest {
    let (mut harvest, mut files) = (Harvest::default(), Vec::new());
    for entry in paths.iter().flat_map(|path| {
        WalkDir::new(path)
            .max_depth(DEEPEST_FOLDER)
            .sort_by_file_name()
    }) {
        match entry {
            Ok(entry)
                if entry.file_type().is_file()
                    || (entry.depth() == 0 && !entry.path().is_dir()) =>
            {
                files.push(entry.into_path())
            }
            Ok(entry) if entry.depth() == DEEPEST_FOLDER => {
                harvest.cannot_read(
                    &entry.path().to_string_lossy(),
                    format!("it is over {DEEPEST_FOLDER} folders deep"),
                );
            }
            Ok(entry)
                if !entry.path().is_dir() || (entry.path_is_symlink() && entry.depth() > 0) =>
            {
                harvest.cannot_read(
                    &entry.path().to_string_lossy(),
                    "it is a link or a special file; name it to have it read",
                );
            }
            Ok(_) => {}
            Err(error) => {
                let reason = error
                    .io_error()
                    .map_or(error.to_string(), ToString::to_string);
                harvest.cannot_read(
                    &error.path().unwrap_or("".as_ref()).to_string_lossy(),
                    reason,
                );
            }
        }
    }
    let (shared, next) = (
        Shared {
            catalogue,
            weight: &0.into(),
        },
        AtomicUsize::new(0),
    );
    let work = || {
        let mut harvest = Harvest::default();
        while let Some(path) = files.get(next.fetch_add(1, Relaxed)) {
            let name = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
            match File::open(path) {
                Ok(file) => archive::read_file(shared, &mut harvest, &name, file),
                Err(error) => harvest.cannot_read(&name, error),
            }
        }
        harvest
    };
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MOST_THREADS);
    std::thread::scope(|scope| {
        // A parser's frames are large, and objects nest deeply.
        let spawn = |_| {
            std::thread::Builder::new()
                .stack_size(32 << 20)
                .spawn_scoped(scope, work)
                .ok()
        };
        for thread in Vec::from_iter((0..threads).filter_map(spawn)) {
            harvest.absorb(
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
    });
    harvest.absorb(work());
    harvest
}
