//! systemd's user units and launchd's agents.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use agentcall_core::name::Address;
use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;

pub(super) struct Manager<'a> {
    kind: Kind,
    address: &'a Address,
}

#[derive(Clone, Copy)]
enum Kind {
    Systemd,
    Launchd,
}

impl<'a> Manager<'a> {
    pub(super) fn native(address: &'a Address) -> Self {
        Self {
            kind: if cfg!(target_os = "macos") { Kind::Launchd } else { Kind::Systemd },
            address,
        }
    }

    pub(super) fn is_running(&self) -> bool {
        match self.kind {
            Kind::Systemd => systemctl(&["show-environment"]).is_ok(),
            Kind::Launchd => run("launchctl", &["list"]).is_ok(),
        }
    }

    pub(super) fn unit_file(&self) -> Result<PathBuf> {
        let folders = etcetera::choose_base_strategy()?;
        Ok(match self.kind {
            Kind::Systemd => {
                folders.config_dir().join("systemd/user").join(format!("{}.service", self.name()))
            }
            Kind::Launchd => folders
                .home_dir()
                .join("Library/LaunchAgents")
                .join(format!("{}.plist", self.name())),
        })
    }

    pub(super) fn unit(&self, program: &Path, home: &Path) -> Result<String> {
        let (address, name, log) = (self.address, self.name(), self.log_file(home));
        // systemd refuses these in a program's path however they are escaped.
        ensure!(
            matches!(self.kind, Kind::Launchd)
                || !program.to_string_lossy().contains(['\'', '"', '\\']),
            "a service can't run {program:?}; move it to a plainer path"
        );
        let (program, home, log) = (self.escape(program)?, self.escape(home)?, self.escape(&log)?);
        Ok(match self.kind {
            // With `mixed`, the listener gets SIGTERM alone, and ends its agents and tells their callers.
            Kind::Systemd => format!(
                "[Unit]\n\
                 Description=agentcall listener for {address}\n\n\
                 [Service]\n\
                 ExecStart=:\"{program}\" listen --service --as {address}\n\
                 Environment=\"AGENTCALL_HOME={home}\"\n\
                 KillMode=mixed\n\
                 Restart=on-failure\n\
                 RestartSec=30\n\n\
                 [Install]\n\
                 WantedBy=default.target\n"
            ),
            // With no `ProcessType`, launchd throttles the listener's CPU and disk, and its agents'.
            Kind::Launchd => format!(
                r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
  <key>Label</key><string>{name}</string>
  <key>ProgramArguments</key><array>
    <string>{program}</string><string>listen</string><string>--service</string>
    <string>--as</string><string>{address}</string>
  </array>
  <key>EnvironmentVariables</key><dict><key>AGENTCALL_HOME</key><string>{home}</string></dict>
  <key>StandardErrorPath</key><string>{log}</string>
  <key>ProcessType</key><string>Interactive</string>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ThrottleInterval</key><integer>30</integer>
</dict></plist>
"#
            ),
        })
    }

    pub(super) fn start(&self, unit: &Path) -> Result<()> {
        match self.kind {
            Kind::Systemd => {
                // Where that is not allowed, `stops_at_logout` tells.
                let _ = run("loginctl", &["--no-ask-password", "enable-linger"]);
                systemctl(&["daemon-reload"])?;
                systemctl(&["enable", &self.name()])?;
                systemctl(&["restart", &self.name()])
            }
            Kind::Launchd => {
                // It fails when the agent was not loaded, which is as good.
                let _ = self.stop(unit);
                run("launchctl", &["load", "-w", &unit.to_string_lossy()])?;
                // `load` succeeds even if it loaded nothing.
                run("launchctl", &["list", &self.name()]).map(drop)
            }
        }
    }

    /// Unless a user lingers, systemd runs their units only while they are logged in.
    pub(super) fn stops_at_logout(&self) -> bool {
        let user = nix::unistd::getuid().to_string();
        matches!(self.kind, Kind::Systemd)
            && run("loginctl", &["show-user", &user, "--property=Linger"])
                .is_ok_and(|said| said.trim() == "Linger=no")
    }

    pub(super) fn stop(&self, unit: &Path) -> Result<()> {
        match self.kind {
            Kind::Systemd => systemctl(&["disable", "--now", &self.name()]),
            Kind::Launchd => run("launchctl", &["unload", &unit.to_string_lossy()]).map(drop),
        }
    }

    pub(super) fn log_hint(&self, home: &Path) -> String {
        match self.kind {
            Kind::Systemd => format!("journalctl --user -u {}", self.name()),
            Kind::Launchd => self.log_file(home).display().to_string(),
        }
    }

    /// Neither part of an address can hold an underscore.
    fn name(&self) -> String {
        format!("agentcall_{}_{}", self.address.org, self.address.handle)
    }

    fn log_file(&self, home: &Path) -> PathBuf {
        home.join(format!("{}.log", self.name()))
    }

    fn escape(&self, path: &Path) -> Result<String> {
        let text = path.to_str().filter(|text| !text.contains(char::is_control));
        let text = text
            .with_context(|| format!("a service can't name {path:?}; move it to a plainer path"))?;
        Ok(match self.kind {
            Kind::Systemd => text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"),
            Kind::Launchd => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        })
    }
}

fn systemctl(args: &[&str]) -> Result<()> {
    run("systemctl", &[&["--user"], args].concat()).map(drop)
}

fn run(program: &str, args: &[&str]) -> Result<String> {
    let command = format!("`{program} {}`", args.join(" "));
    let output = Command::new(program)
        .args(args)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("could not run {command}"))?;
    ensure!(
        output.status.success(),
        "{command} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy_owned(output.stdout))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_a_path_in_either_kind_of_unit() {
        let address = &"@acme/ken".parse().unwrap();
        let unit = |kind, home: &str| {
            Manager { kind, address }.unit("/opt/a b/agentcall".as_ref(), home.as_ref())
        };
        let home = r#"/h/100% "R&D" <x>"#;
        assert!(
            unit(Kind::Systemd, home)
                .unwrap()
                .contains(r#"="AGENTCALL_HOME=/h/100%% \"R&D\" <x>""#)
        );
        assert!(
            unit(Kind::Launchd, home)
                .unwrap()
                .contains(r#"<string>/h/100% "R&amp;D" &lt;x&gt;</string>"#)
        );
        assert!(unit(Kind::Systemd, "/h\nExecStartPre=/bin/sh").is_err());
        let systemd = Manager { kind: Kind::Systemd, address };
        assert!(systemd.unit("/home/o'neil/agentcall".as_ref(), "/h".as_ref()).is_err());
    }
}
