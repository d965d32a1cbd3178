//! etcd, kube-apiserver and kube-controller-manager on loopback.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Api, Process, Shell, built, eventually, free_port, tools};

/// Everybody who has a token, with their group. Only the first has any rights to begin with.
const USERS: [(&str, &str); 3] = [("admin", "system:masters"), ("alice", "team"), ("bob", "team")];

#[derive(Clone, Default)]
pub struct Setup {
    /// Leaves kube-controller-manager out, so that nothing rolls and nothing is collected.
    pub no_controllers: bool,
    /// Further flags for kube-apiserver.
    pub flags: Vec<String>,
}

pub struct ControlPlane {
    /// Holds the kubeconfigs and the logs. It stays until the next control plane of this name starts.
    pub folder: PathBuf,
    pub server: String,
    /// As the administrator.
    pub api: Api,
    /// As the administrator, with kubectl and our binaries on the `PATH`.
    pub shell: Shell,
    etcd_port: u16,
    api_server: Mutex<(Command, Process)>,
    _others: Vec<Process>,
    etcd: Mutex<(Command, Process)>,
}

impl ControlPlane {
    pub fn start(name: &str, setup: &Setup) -> Self {
        let (programs, folder) = (tools("control-plane"), built().join("clusters").join(name));
        drop(fs::remove_dir_all(&folder));
        fs::create_dir_all(&folder).expect("a folder for the cluster");
        let write =
            |name: &str, text: String| fs::write(folder.join(name), text).expect("a file in the cluster's folder");
        let program = |name: &str, flags: &str| {
            let mut command = Command::new(programs.join(name));
            command.args(flags.split_whitespace()).current_dir(&folder);
            command
        };
        let [etcd, peer, port] = [(); 3].map(|()| free_port());
        let server = format!("https://127.0.0.1:{port}");

        let key = rcgen::KeyPair::generate().expect("a key");
        write("accounts.key", key.serialize_pem());
        write("accounts.pub", key.public_key_pem());
        let serving =
            rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()]).expect("a certificate");
        write("server.crt", serving.cert.pem());
        write("server.key", serving.signing_key.serialize_pem());
        crate::Identity::new("front-proxy-client").save(&folder.join("front-proxy"));
        let tokens = USERS.map(|(user, group)| (format!("{:032x}", rand::random::<u128>()), user, group));
        write(
            "tokens.csv",
            tokens.iter().map(|(token, user, group)| format!("{token},{user},{user}-id,{group}\n")).collect(),
        );
        for (token, user, _) in &tokens {
            write(&format!("{user}.kubeconfig"), kubeconfig(&folder, &server, token).to_string());
        }
        let writes = json!({"level": "Metadata", "verbs": ["create", "update", "patch", "delete"]});
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": [
            "RequestReceived",
        ], "rules": [
            {
                "level": "Request",
                "verbs": ["update", "patch"],
                "resources": [{"group": "test.kubemaint.dev", "resources": ["*"]}],
            },
            {
                "level": "Request",
                "verbs": ["create", "update", "patch", "delete"],
                "userGroups": ["system:serviceaccounts:argocd", "system:serviceaccounts:flux-system"],
            },
            {"level": "None", "resources": [{"group": maint_core::names::ADMISSION_GROUP}]},
            writes,
            {"level": "Metadata", "namespaces": ["audited"]},
        ]});
        write("audit-policy.json", policy.to_string());

        let flags = format!(
            "--data-dir etcd --logger zap --listen-peer-urls http://127.0.0.1:{peer} --unsafe-no-fsync
             --listen-client-urls http://127.0.0.1:{etcd} --advertise-client-urls http://127.0.0.1:{etcd}"
        );
        let mut etcd_command = program("etcd", &flags);
        let etcd_process = Process::start(&mut etcd_command, &folder.join("etcd.log"));
        let mut others = Vec::new();
        let flags = format!(
            "--etcd-servers http://127.0.0.1:{etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}
             --tls-cert-file server.crt --tls-private-key-file server.key --cert-dir . --endpoint-reconciler-type none
             --service-cluster-ip-range 127.77.0.0/16 --token-auth-file tokens.csv --authorization-mode RBAC
             --service-account-key-file accounts.pub --service-account-signing-key-file accounts.key
             --service-account-issuer https://kubernetes.default.svc --disable-admission-plugins ServiceAccount
             --requestheader-client-ca-file front-proxy/ca.crt --requestheader-allowed-names front-proxy-client
             --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group
             --requestheader-extra-headers-prefix X-Remote-Extra-
             --proxy-client-cert-file front-proxy/tls.crt --proxy-client-key-file front-proxy/tls.key
             --audit-policy-file audit-policy.json --audit-log-path audit.log --audit-log-maxsize 4000"
        );
        // An API server that starts takes all the processor time there is, and several would starve the other tests.
        static STARTING: Mutex<()> = Mutex::new(());
        let turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut command = program("kube-apiserver", &flags);
        let mut api_server = Process::start(command.args(&setup.flags), &folder.join("kube-apiserver.log"));
        let api = Api::new(&folder.join("admin.kubeconfig"));
        await_ready(&api, &mut api_server);
        drop(turn);
        if !setup.no_controllers {
            let flags = "--kubeconfig admin.kubeconfig --secure-port 0 --leader-elect=false --use-service-account-credentials
                --service-account-private-key-file accounts.key --root-ca-file server.crt --kube-api-qps 200 --kube-api-burst 400
                --controllers deployment,replicaset,statefulset,daemonset,job,namespace,garbagecollector,clusterrole-aggregation,disruption,nodelifecycle,resourcequota,horizontalpodautoscaling";
            others.push(Process::start(
                &mut program("kube-controller-manager", flags),
                &folder.join("kube-controller-manager.log"),
            ));
        }
        let shell = Shell::new(&[built(), programs]).with("KUBECONFIG", folder.join("admin.kubeconfig"));
        let shell = shell.with("KUBECACHEDIR", folder.join("cache"));
        Self {
            folder,
            server,
            api,
            shell,
            etcd_port: etcd,
            etcd: Mutex::new((etcd_command, etcd_process)),
            api_server: Mutex::new((command, api_server)),
            _others: others,
        }
    }

    /// The kubeconfig of `admin`, `alice` or `bob`.
    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.folder.join(format!("{user}.kubeconfig"))
    }

    pub fn shell_of(&self, user: &str) -> Shell {
        self.shell.with("KUBECONFIG", self.kubeconfig(user))
    }

    /// Writes a kubeconfig with a token of a service account, which `shell_of(name)` then uses.
    pub fn sign_in(&self, namespace: &str, name: &str) -> PathBuf {
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let answer =
            self.api.must("POST", &format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"), &request);
        let text =
            kubeconfig(&self.folder, &self.server, answer["status"]["token"].as_str().expect("a token")).to_string();
        fs::write(self.kubeconfig(name), text).expect("a kubeconfig");
        self.kubeconfig(name)
    }

    /// Puts a custom resource straight into etcd, UID and status included, as restoring a backup would.
    pub fn restore(&self, key: &str, object: &Value) {
        let [key, value] = [format!("/registry/{key}"), object.to_string()].map(|text| BASE64_STANDARD.encode(text));
        let body = json!({"key": key, "value": value}).to_string();
        let answer = crate::Wire::plain(self.etcd_port).and_then(|mut wire| wire.post("/v3/kv/put", body.as_bytes()));
        assert!(matches!(answer, Ok((200, _))), "{answer:?}");
    }

    pub fn api_server_ticks(&self) -> f64 {
        self.api_server.lock().unwrap_or_else(PoisonError::into_inner).1.ticks()
    }

    /// Sends the API server a signal, such as `STOP`.
    pub fn signal_api_server(&self, name: &str) {
        self.api_server.lock().unwrap_or_else(PoisonError::into_inner).1.signal(name);
    }

    /// Kills the API server and starts it again.
    pub fn restart_api_server(&self) {
        let (command, process) = &mut *self.api_server.lock().unwrap_or_else(PoisonError::into_inner);
        process.restart(command);
        await_ready(&self.api, process);
    }

    /// Saves a snapshot of etcd, for [`Self::restore_snapshot`].
    pub fn save_snapshot(&self) {
        let (port, folder) = (self.etcd_port, self.folder.display());
        self.shell.run(&format!("etcdctl --endpoints 127.0.0.1:{port} snapshot save {folder}/snapshot.db")).ok();
    }

    /// Stops the API server and etcd, and starts both again on the snapshot.
    pub fn restore_snapshot(&self) {
        self.api_server.lock().unwrap_or_else(PoisonError::into_inner).1.kill();
        let (command, process) = &mut *self.etcd.lock().unwrap_or_else(PoisonError::into_inner);
        process.kill();
        fs::remove_dir_all(self.folder.join("etcd")).expect("etcd's folder");
        let folder = self.folder.display();
        self.shell.run(&format!("etcdctl snapshot restore {folder}/snapshot.db --data-dir {folder}/etcd")).ok();
        *process = Process::start(command, &self.folder.join("etcd.log"));
        self.restart_api_server();
    }

    /// The audit log's entries that contain `text`. It has every write, dry runs included, and in the namespace
    /// `audited` every read too.
    pub fn audit(&self, text: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.folder.join("audit.log")).expect("the audit log");
        log.lines().filter(|line| line.contains(text)).filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(self.folder.join("etcd")));
    }
}

fn await_ready(api: &Api, process: &mut Process) {
    crate::eventually_within(std::time::Duration::from_secs(180), "the API server to be ready", || {
        assert!(process.ended().is_none(), "kube-apiserver ended:\n{}", process.log());
        (api.get("/readyz") == "ok").then_some(())
    });
    eventually("the namespace default", || api.get("/api/v1/namespaces/default").as_object().map(drop));
}

fn kubeconfig(folder: &Path, server: &str, token: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": "local", "cluster": {"server": server, "certificate-authority": folder.join("server.crt")}},
        ],
        "users": [{"name": "user", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "user"}}],
        "current-context": "local",
    })
}
