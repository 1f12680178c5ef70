//! What this host has.

use windlass_api::{Architecture, objects::Inventory};

pub(crate) fn take() -> Inventory {
    let memory = rustix::system::sysinfo();
    Inventory {
        architecture: Architecture::NATIVE,
        cpus: std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32),
        memory: memory.totalram * u64::from(memory.mem_unit),
        kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        agent_version: env!("CARGO_PKG_VERSION").into(),
    }
}
