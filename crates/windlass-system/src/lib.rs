//! Durable files, keys, TLS and the calls into the kernel
