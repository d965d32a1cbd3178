//! The plugin against a real API server. What needs no cluster is tested in the plugin's own crate.

mod fleets;
mod freezes;
mod imports;
mod installation;
mod kubeconfig;
mod pipelines;
mod printed_commands;
mod runs;
mod windows;

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Stdio},
    sync::{Arc, Mutex},
};

use maint_tests::{Output, Shell, eventually};

/// Asserts the exit code, and that one of the two outputs contains `text`. Gives both.
#[track_caller]
fn exits(output: Output, code: i32, text: &str) -> String {
    let both = format!("{}{}", output.stdout, output.stderr);
    assert!(output.code == code && both.contains(text), "expected exit code {code} and {text:?}: {output:#?}");
    both
}

/// A plugin process that goes on while the test does something else.
struct Background {
    child: Child,
    printed: Arc<Mutex<String>>,
}

impl Background {
    fn start(shell: &Shell, arguments: &str) -> Self {
        let mut command = shell.command(&format!("kubectl maint {arguments}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let printed = Arc::<Mutex<String>>::default();
        let streams: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for stream in streams {
            let printed = printed.clone();
            std::thread::spawn(move || {
                BufReader::new(stream)
                    .lines()
                    .map_while(Result::ok)
                    .for_each(|line| *printed.lock().unwrap() += &(line + "\n"));
            });
        }
        Self { child, printed }
    }

    #[track_caller]
    fn await_text(&self, text: &str) {
        eventually(&format!("the plugin to print {text:?}"), || {
            self.printed.lock().unwrap().contains(text).then_some(())
        });
    }

    #[track_caller]
    fn await_exit(mut self, code: i32, text: &str) {
        let status = eventually("the plugin to end", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(code), "{}", self.printed.lock().unwrap());
        self.await_text(text);
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
