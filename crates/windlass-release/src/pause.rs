//! The program of the pause image, which holds a pod's namespaces open.
//!
//! No release's downloads have one, and it is four system calls, so it is written out here.

use windlass_api::Architecture;

use crate::Result;
use crate::error::fail;

#[rustfmt::skip]
const CODE: &[&[u8]] = &[
    // Ignoring SIGCHLD has the kernel reap the orphans of a pod that shares its PID namespace.
    &[0x6a, 0x00, 0x6a, 0x00, 0x6a, 0x00],    // push 0; push 0; push 0    mask, restorer, flags
    &[0x6a, 0x01],                            // push 1                    SIG_IGN
    &[0xbf, 17, 0, 0, 0],                     // mov edi, 17               SIGCHLD
    &[0x48, 0x89, 0xe6],                      // mov rsi, rsp
    &[0x31, 0xd2],                            // xor edx, edx
    &[0x41, 0xba, 8, 0, 0, 0],                // mov r10d, 8               the size of a signal set
    &[0xb8, 13, 0, 0, 0, 0x0f, 0x05],         // rt_sigaction
    // PID 1 is sent only the signals that it handles or blocks.
    &[0x68, 0x02, 0x40, 0, 0],                // push 0x4002               SIGINT and SIGTERM
    &[0x31, 0xff],                            // xor edi, edi              SIG_BLOCK
    &[0x48, 0x89, 0xe6],                      // mov rsi, rsp
    &[0xb8, 14, 0, 0, 0, 0x0f, 0x05],         // rt_sigprocmask
    &[0x48, 0x89, 0xe7],                      // wait: mov rdi, rsp
    &[0x31, 0xf6],                            // xor esi, esi
    &[0xb8, 128, 0, 0, 0, 0x0f, 0x05],        // rt_sigtimedwait
    &[0x85, 0xc0, 0x78, 0xf0],                // test eax, eax; js wait
    &[0x31, 0xff],                            // xor edi, edi
    &[0xb8, 60, 0, 0, 0, 0x0f, 0x05],         // exit
];

/// A static ELF executable that waits for SIGTERM or SIGINT, and then exits with status 0.
pub(crate) fn program() -> Result<Vec<u8>> {
    if Architecture::NATIVE != Architecture::Amd64 {
        return fail("on this architecture the Pause image must name a program");
    }
    const BASE: u64 = 0x40_0000;
    const HEADERS: u64 = 64 + 56;
    let code = CODE.concat();
    let size = HEADERS + code.len() as u64;
    let mut elf = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    // An x86-64 executable; its entry point and tables; their sizes and counts.
    elf.extend([2u16, 62, 1, 0].map(u16::to_le_bytes).concat());
    elf.extend([BASE + HEADERS, 64, 0].map(u64::to_le_bytes).concat());
    elf.extend([0u16, 0, 64, 56, 1, 0, 0, 0].map(u16::to_le_bytes).concat());
    // One segment, readable and executable, that maps the whole file.
    elf.extend([1u32, 5].map(u32::to_le_bytes).concat());
    let segment = [0, BASE, BASE, size, size, 0x1000];
    elf.extend(segment.map(u64::to_le_bytes).concat());
    elf.extend(code);
    Ok(elf)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use windlass_linux::files;
    use windlass_linux::process::ProcessId;

    #[tokio::test]
    async fn pause_waits_and_then_ends_cleanly_on_sigterm() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("pause");
        files::write(&path, super::program().unwrap(), 0o755).unwrap();
        let mut child = tokio::process::Command::new(path).spawn().unwrap();
        let pid = child.id().unwrap();
        let status = || std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        while !status().contains("S (sleeping)") {
            assert_eq!(child.try_wait().unwrap(), None);
        }
        let process = ProcessId::of(pid).unwrap();
        process.stop(Duration::from_secs(30)).await.unwrap();
        assert_eq!(child.wait().await.unwrap().code(), Some(0));
    }
}
