//! What is wrong with a policy. Each name in one ends up in a path or a kernel's command line, so all are checked.

use std::collections::BTreeSet;

use url::Url;

use super::{Tuning, sysctl_path};
use crate::objects::{Flaw, NodePolicySpec};
use crate::{Endpoint, is_label};

/// A pool's status holds a few tunings, and each of its hosts is sent one.
const LARGEST: usize = 128 << 10;
/// GRUB keeps the present arguments and those on trial in a block of 1,024 bytes.
const LONGEST_BOOT_ARGUMENTS: usize = 400;
const NOT_FOR_FILES: [&str; 6] = [
    "/dev",
    "/proc",
    "/sys",
    "/run/windlass",
    "/var/lib/windlass",
    "/var/lib/kubelet/pods",
];

fn is_made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn stays_below(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

fn url_trouble(url: &Url) -> Option<&'static str> {
    match url.scheme() {
        _ if !url.username().is_empty() || url.password().is_some() => {
            Some("holds a password, which a policy cannot keep secret")
        }
        "http" | "https" => None,
        _ => Some("is not an HTTP address"),
    }
}

pub(crate) fn flaws(spec: &NodePolicySpec) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    let mut refuse = |field: String, problem: &str, fix: &str| {
        flaws.push(Flaw::new(format!("spec.{field}"), problem, fix))
    };
    for (name, value) in &spec.sysctls {
        let (field, path) = (format!("sysctls.{name}"), sysctl_path(name));
        if !is_made_of(name, "._-/") || !stays_below(&path) || !path.contains('/') {
            refuse(
                field,
                "is not the name of a sysctl",
                "write one such as net.core.somaxconn",
            );
        } else if value.trim().is_empty() || value.contains(['\n', '\0']) {
            refuse(
                field,
                "is not one line of text",
                "write its value in quotes",
            );
        } else if path == "net/ipv4/ip_forward" && value != "1" {
            refuse(field, "would cut every pod off", "remove it");
        }
    }
    for (index, _) in spec
        .kernel_modules
        .iter()
        .enumerate()
        .filter(|(_, it)| !is_made_of(it, "_-") || it.starts_with('-'))
    {
        refuse(
            format!("kernelModules[{index}]"),
            "is not a module's name",
            "write one such as vfio-pci, with no options",
        );
    }
    for (index, argument) in spec.kernel_args.iter().enumerate() {
        let (field, name) = (
            format!("kernelArgs[{index}]"),
            argument.split('=').next().unwrap_or_default(),
        );
        if !is_made_of(argument, "._-=,:/@+^!")
            || !name.starts_with(|c: char| c.is_ascii_alphanumeric())
        {
            refuse(
                field,
                "is not one kernel argument",
                "write one to an item, with no spaces or quotes, such as isolcpus=2-7",
            );
        } else if ["hugepages", "hugepagesz"].contains(&name) {
            refuse(
                field,
                "sets huge pages aside",
                "use the policy's `hugepages` field",
            );
        } else if ["root", "init", "rdinit", "windlass.boot"].contains(&name) {
            refuse(field, "is not for a policy to change", "remove it");
        }
    }
    let mut paths = BTreeSet::new();
    for (index, file) in spec.files.iter().enumerate() {
        let field = |name| format!("files[{index}].{name}");
        if !file.path.strip_prefix('/').is_some_and(stays_below)
            || file.path.contains(char::is_control)
        {
            refuse(
                field("path"),
                "is not a plain absolute path",
                "write one such as /etc/motd",
            );
        } else if NOT_FOR_FILES
            .iter()
            .any(|folder| std::path::Path::new(&file.path).starts_with(folder))
        {
            refuse(
                field("path"),
                "belongs to the kernel or to Windlass",
                "choose another path, or use `sysctls`",
            );
        } else if !paths.insert(&file.path) {
            refuse(field("path"), "is given twice", "keep one");
        }
        if file.permissions().is_none() {
            refuse(
                field("mode"),
                "is not a file's permissions",
                "write them as \"0644\", in quotes",
            );
        }
    }
    let is_ours = |key: &str| key.starts_with("windlass.dev/") || key == "kubernetes.io/hostname";
    for (key, value) in &spec.labels {
        if !is_label(key, "") || is_ours(key) {
            refuse(
                format!("labels.{key}"),
                "is not a label that a policy can set",
                "write a key such as example.com/tier",
            );
        } else if !is_label(key, value) {
            refuse(
                format!("labels.{key}"),
                "has a value that no label can have",
                "use letters and digits, with '-', '_' or '.' between them",
            );
        }
    }
    let mut taints = BTreeSet::new();
    for (index, taint) in spec.taints.iter().enumerate() {
        if !is_label(&taint.key, &taint.value)
            || taint.key.starts_with("node.kubernetes.io/")
            || !taints.insert(taint.id())
        {
            let fix = "give each once, with a key and value that would do for a label of your own";
            refuse(
                format!("taints[{index}]"),
                "is not a taint that a policy can set",
                fix,
            );
        }
    }
    for (name, registry) in &spec.registries {
        if name.parse::<Endpoint>().is_err() || *name != name.to_lowercase() {
            refuse(
                format!("registries.{name}"),
                "is not a registry's name",
                "write it as images do, such as registry.example.org:5000",
            );
        }
        for (index, trouble) in registry
            .mirrors
            .iter()
            .enumerate()
            .filter_map(|(index, url)| Some((index, url_trouble(url)?)))
        {
            refuse(
                format!("registries.{name}.mirrors[{index}]"),
                trouble,
                "write one such as https://mirror.example.org",
            );
        }
        if registry.ca.as_ref().is_some_and(|pem| {
            !pem.contains("-----BEGIN CERTIFICATE-----") || pem.contains("PRIVATE KEY")
        }) {
            refuse(
                format!("registries.{name}.ca"),
                "is not certificates alone",
                "paste the authority's certificate in PEM form",
            );
        }
    }
    if let Some(proxy) = &spec.proxy {
        if let Some(trouble) = url_trouble(&proxy.url) {
            refuse(
                "proxy.url".into(),
                trouble,
                "write one such as http://proxy.example.org:3128",
            );
        }
        for (index, _) in proxy
            .no_proxy
            .iter()
            .enumerate()
            .filter(|(_, it)| !is_made_of(it, ".-_:/*"))
        {
            refuse(
                format!("proxy.noProxy[{index}]"),
                "is not a name or a range",
                "write one to an item, such as .example.org",
            );
        }
    }
    flaws.extend(Tuning::from(spec).excess());
    flaws
}

impl Tuning {
    /// Where it is too large. Policies that each fit can be too much together.
    pub fn excess(&self) -> Option<Flaw> {
        if self.boot_arguments().join(" ").len() > LONGEST_BOOT_ARGUMENTS {
            let problem = format!(
                "come to more than {LONGEST_BOOT_ARGUMENTS} characters, with those for huge pages"
            );
            return Some(Flaw::new(
                "spec.kernelArgs",
                problem,
                "put some in the hosts' own boot configuration",
            ));
        }
        let is_large = serde_json::to_vec(self).is_ok_and(|json| json.len() > LARGEST);
        is_large.then(|| {
            Flaw::new(
                "spec",
                "comes to more than 128 KiB",
                "put large files in the hosts' image",
            )
        })
    }
}
