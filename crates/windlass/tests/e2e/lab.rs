//! A place for one test: its own network with no route out, its own mounts, processes and state folder.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use serde_json::Value;
use windlass_api::objects::ReleaseSpec;
use windlass_release::{Cache, catalogue, image, mended};

pub const DEMO: &str = include_str!("../../../../examples/demo.yaml");
pub const BUSYBOX: &str = "lab.invalid/busybox:1";
pub const HUB: &str = "kubectl --kubeconfig state/hub.kubeconfig";
const DEADLINE: Duration = Duration::from_secs(180);

/// One cluster keeps two cores busy, so labs take turns.
static TURN: Mutex<()> = Mutex::new(());

pub struct Lab {
    pub dir: tempfile::TempDir,
    /// Holds the namespaces. Its end, or this process's, ends all that is in them.
    holder: Child,
    /// The file that `kubectl` reads, if that is not the demo's.
    pub kubeconfig: OnceLock<&'static str>,
    _turn: MutexGuard<'static, ()>,
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn cache() -> PathBuf {
    let cache =
        PathBuf::from(std::env::var_os("WINDLASS_CACHE").expect("run these tests with .ci/test"));
    assert!(
        Cache::new(&cache)
            .installed(&catalogue::newest().spec)
            .is_some(),
        "run these tests with .ci/test"
    );
    cache
}

/// The newest built-in release, as new clusters get it.
pub fn mended_release() -> ReleaseSpec {
    mended::all(&Cache::new(cache()))
        .pop()
        .expect("run these tests with .ci/test")
        .spec
}

pub fn busybox_archive() -> Vec<u8> {
    image::assemble(BUSYBOX, "busybox", &std::fs::read("/bin/busybox").unwrap()).unwrap()
}

/// A failed test shows these lines, and any test does with `--nocapture`.
#[track_caller]
fn note_if_slow(began: Instant, script: &str) {
    let (seconds, place) = (began.elapsed().as_secs_f32(), Location::caller());
    if seconds > 2.0 {
        let script = script.replace('\n', " ");
        eprintln!("{seconds:5.1} s at {place}: {script:.100}");
    }
}

impl Lab {
    pub fn new() -> Self {
        assert!(
            rustix::process::geteuid().is_root(),
            "clusters need root; run these tests with .ci/test"
        );
        let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let dir = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o755))
            .tempdir_in("/var/tmp")
            .unwrap();
        std::fs::copy(env!("CARGO_BIN_EXE_windlass"), dir.path().join("windlass")).unwrap();
        let mut holder = Command::new("unshare");
        holder.args([
            "--mount",
            "--net",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            "bash",
            "-c",
            "echo; read",
        ]);
        let mut holder = holder
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(holder.stdout.take().unwrap())
            .lines()
            .next()
            .expect("cannot make namespaces")
            .unwrap();
        let lab = Self {
            dir,
            holder,
            kubeconfig: OnceLock::new(),
            _turn: turn,
        };
        lab.sh(&format!(
            "mkdir cache && mount --bind '{}' cache",
            cache().display()
        ));
        lab
    }

    /// A lab with a hub and nothing else.
    pub fn with_hub() -> Self {
        let lab = Self::new();
        lab.sh("windlass up --hub-only");
        lab
    }

    /// A lab with the demo cluster, whose nodes have [`BUSYBOX`].
    pub fn with_demo() -> Self {
        let lab = Self::new();
        lab.sh("windlass up --yes");
        lab.load_busybox();
        lab
    }

    pub fn load_busybox(&self) {
        self.load_busybox_into("demo");
    }

    pub fn load_busybox_into(&self, cluster: &str) {
        self.load_busybox_by("windlass", cluster);
    }

    /// `windlass` is the command that reaches the cluster's hub.
    pub fn load_busybox_by(&self, windlass: &str, cluster: &str) {
        self.write("busybox.tar", busybox_archive());
        self.sh(&format!("{windlass} image load {cluster} busybox.tar"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// A shell script in the lab's folder, with `windlass` and the release's stock `kubectl` on its path.
    pub fn command(&self, script: &str) -> Command {
        self.command_within(300, script)
    }

    /// The same, with this many seconds before it is ended.
    pub fn command_within(&self, seconds: u32, script: &str) -> Command {
        let namespace = |flag, name| format!("--{flag}=/proc/{}/ns/{name}", self.holder.id());
        let kubectl = Cache::new(self.path("cache"))
            .locate(&catalogue::newest().spec)
            .unwrap()
            .program("kubectl")
            .unwrap();
        let (dir, kubectl) = (
            self.dir.path().display(),
            kubectl.parent().unwrap().display(),
        );
        let mut command = Command::new("nsenter");
        command.args([
            namespace("mount", "mnt"),
            namespace("net", "net"),
            namespace("pid", "pid_for_children"),
        ]);
        command
            .args([
                "timeout",
                &seconds.to_string(),
                "bash",
                "-euo",
                "pipefail",
                "-c",
                &format!("cd; {script}"),
            ])
            .stdin(Stdio::null());
        command.env_clear().env("HOME", self.dir.path()).env(
            "PATH",
            format!("{dir}:{kubectl}:{}", windlass_linux::programs::PATH),
        );
        command
            .env("WINDLASS_HOME", self.path("state"))
            .env("WINDLASS_CACHE", self.path("cache"));
        let demo = "state/kubeconfigs/demo.default.yaml";
        let kubeconfig = self.kubeconfig.get().unwrap_or(&demo);
        command.env("KUBECONFIG", self.path(kubeconfig));
        command
    }

    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Output {
        let began = Instant::now();
        let output = self.command(script).output().unwrap();
        note_if_slow(began, script);
        output
    }

    /// The standard output of a script that must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.try_sh(script);
        assert!(
            status.success(),
            "`{script}` ended with {status}:\n{}{}",
            text(&stdout),
            text(&stderr)
        );
        text(&stdout).trim().into()
    }

    /// All that a script prints, which must end with `status`.
    #[track_caller]
    pub fn fails(&self, status: i32, script: &str) -> String {
        let output = self.try_sh(script);
        let said = text(&output.stdout) + &text(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "`{script}`:\n{said}");
        said
    }

    /// The standard output of a script, once it succeeds.
    #[track_caller]
    pub fn until(&self, script: &str) -> String {
        let began = Instant::now();
        while began.elapsed() < DEADLINE {
            let output = self.command(script).output().unwrap();
            if output.status.success() {
                note_if_slow(began, script);
                return text(&output.stdout).trim().into();
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        self.sh(script)
    }

    #[track_caller]
    pub fn items(&self, kind: &str) -> Vec<Value> {
        serde_json::from_str::<Value>(&self.sh(&format!("windlass get {kind} -o json"))).unwrap()["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// The names of the Machines in one role, which are also those of their Hosts and Nodes.
    pub fn machines(&self, role: &str) -> Vec<String> {
        let machines = self
            .items("machines")
            .into_iter()
            .filter(|machine| machine["spec"]["role"] == role);
        machines
            .map(|machine| machine["metadata"]["name"].as_str().unwrap().into())
            .collect()
    }

    /// Starts a busybox pod on `node`, and waits until it is Ready.
    #[track_caller]
    pub fn run_pod(&self, name: &str, node: &str, command: &str) {
        let overrides = format!(
            r#"'{{"spec": {{"nodeName": "{node}", "terminationGracePeriodSeconds": 1}}}}'"#
        );
        self.sh(&format!(
            "kubectl run {name} --image {BUSYBOX} --overrides {overrides} -- {command}"
        ));
        self.sh(&format!(
            "kubectl wait pod/{name} --for condition=Ready --timeout 120s"
        ));
    }

    /// The lab's lasting processes by PID, without its own shells and what plugins run for a moment.
    pub fn processes(&self) -> BTreeMap<u32, String> {
        let ours = [
            "windlass",
            "etcd",
            "kube",
            "containerd",
            "pause",
            "coredns",
            "busybox",
        ];
        let all = self.sh("ps -e -o pid=,stat=,comm=,args=");
        let process = |line: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            let is_ours = !words.get(1)?.starts_with('Z')
                && ours.iter().any(|name| words[2].starts_with(name));
            is_ours.then(|| (words[0].parse().unwrap(), words[3..].join(" ")))
        };
        all.lines().filter_map(process).collect()
    }

    /// The PIDs, all within this lab, of the processes whose command lines start with `start`.
    pub fn pids(&self, start: &str) -> Vec<u32> {
        let matches = |line: &str| {
            line.split(' ')
                .next()
                .is_some_and(|it| Path::new(it).ends_with(start))
                || line.starts_with(start)
        };
        self.processes()
            .into_iter()
            .filter(|(_, line)| matches(line))
            .map(|(pid, _)| pid)
            .collect()
    }

    /// Returns once they are gone. A large process takes a moment to end.
    pub fn kill(&self, pids: &[u32]) {
        assert!(!pids.is_empty(), "nothing to kill");
        let pids = Vec::from_iter(pids.iter().map(u32::to_string)).join(" ");
        self.sh(&format!("kill -9 {pids}"));
        self.until(&format!("! ps -o stat= -p '{pids}' | grep -v ^Z"));
    }

    /// Stops the hub, and the keeper that would start it again. `windlass up` brings both back.
    pub fn stop_hub(&self) {
        self.kill(&self.pids("windlass internal keeper"));
        self.kill(&self.pids("windlass hub"));
    }

    /// Kills the hub, and returns once the keeper's next one is at work.
    #[track_caller]
    pub fn restart_hub(&self) {
        let hub = self.pids("windlass hub");
        self.kill(&hub);
        self.until(&format!(
            "pgrep -fx 'windlass hub' | grep -vx {} && windlass why release v1.34.3",
            hub[0]
        ));
    }

    /// Kills the hub in the middle of each call that a fake server holds, as the files in `faults/` tell it to. The call
    /// goes on once the next hub is at work.
    pub fn kill_hub_at(&self, faults: &[&str]) {
        for fault in faults {
            self.until(&format!("ls faults/held-{fault}-*"));
            // The keeper goes too, since it would pause ever longer.
            self.stop_hub();
            self.sh(&format!("windlass up --hub-only; rm faults/{fault}"));
        }
    }

    /// Has a fake server misbehave in these ways.
    pub fn arm(&self, faults: &[&str]) {
        self.sh(&format!(
            "cd faults; rm -f held-*; touch {}",
            faults.join(" ")
        ));
    }

    /// Points `kubectl` at the cluster `demo`, which `up` has not made.
    pub fn use_demo(&self) {
        self.sh("mkdir -p ${KUBECONFIG%/*}; windlass kubeconfig demo >demo.yaml; mv demo.yaml $KUBECONFIG");
    }

    /// Makes or changes a Secret in the hub's store.
    pub fn put_secret(&self, namespace: &str, name: &str, data: Value) {
        let metadata = serde_json::json!({"namespace": namespace, "name": name});
        let secret = serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        self.write("secret.json", secret.to_string());
        self.sh(&format!("{HUB} apply --server-side -f secret.json"));
    }

    /// Deletes a Machine, and returns once its cluster is at rest with a successor.
    #[track_caller]
    pub fn replace(&self, cluster: &str, machine: &str) {
        self.sh(&format!(
            "windlass delete machine {machine} --wait --timeout 4m"
        ));
        self.until_ready(cluster);
    }

    /// Applies one object with this spec.
    pub fn apply(&self, kind: &str, name: &str, spec: Value) {
        let object = serde_json::json!({"apiVersion": "windlass.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.write("object.json", object.to_string());
        self.sh("windlass apply -f object.json");
    }

    /// Applies a merge patch to the spec of `kind/name`.
    pub fn patch(&self, object: &str, spec: Value) {
        self.sh(&format!(
            "{HUB} patch {object} --type merge -p '{}'",
            serde_json::json!({"spec": spec})
        ));
    }

    /// Returns once the hub has seen the present spec of a cluster and found it met, with nothing put off.
    #[track_caller]
    pub fn until_ready(&self, cluster: &str) {
        self.until(&format!(
            "said=$(windlass why cluster {cluster}); [[ $said != *─* ]]"
        ));
    }

    /// Returns once `why` says `words` of an object.
    #[track_caller]
    pub fn until_why(&self, object: &str, words: &str) -> String {
        self.until(&format!(
            "said=$(windlass why {object} || true); grep -q '{words}' <<<$said; echo \"$said\""
        ))
    }

    /// All that Windlass could leave on a machine, apart from files.
    pub fn traces(&self) -> String {
        self.sh("ip -brief address | cut -d' ' -f1; nft list tables; cat /proc/self/mounts; find /sys/fs/cgroup -name 'windlass-*' -prune")
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = "set +e; windlass status; windlass why cluster demo; windlass why cluster edge; windlass logs --hub --tail 30; \
                          kubectl get pods -A -o wide --request-timeout 5s; tail -n 20 state/sandboxes/*/root/var/lib/windlass/agent.log guests.log";
            eprintln!("{}", text(&self.try_sh(script).stdout));
        }
        let down = self.try_sh("windlass down --purge --yes");
        drop(self.holder.stdin.take());
        self.holder.wait().unwrap();
        assert!(
            down.status.success() || std::thread::panicking(),
            "{}",
            text(&down.stderr)
        );
    }
}
