//! What a card says of its engine's permissions, and the least that lets each engine edit its folder.

/// Whether a card sets a permission mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PermissionMode {
    /// It does.
    Set,
    /// It names settings or rules that may, so nothing is added to it.
    Unknown,
    /// It does not.
    Unset,
}

/// How one program's permissions are set.
pub struct Permissions {
    pub mode: fn(&CardSettings<'_>) -> PermissionMode,
    /// The arguments for its least mode that allows edits in its folder. There are none if that is its default.
    pub editing: &'static [&'static str],
    /// The same as a line of a card.
    pub remedy: &'static str,
}

/// A card's `args` and `env`.
pub struct CardSettings<'a> {
    pub args: &'a [String],
    pub env: &'a [(String, String)],
}

impl CardSettings<'_> {
    /// What follows each use of these flags: `--flag a b`, `--flag=a` or `-fa`.
    fn uses(&self, flags: &[&str]) -> Vec<String> {
        let mut uses = Vec::new();
        for (place, word) in self.args.iter().enumerate().take_while(|(_, word)| *word != "--") {
            for flag in flags {
                match word.strip_prefix(flag) {
                    Some("") => {
                        let values = self.args[place + 1..].iter().take_while(|word| !word.starts_with('-'));
                        uses.push(values.map(String::as_str).collect::<Vec<_>>().join(" "));
                    }
                    Some(rest) if rest.starts_with('=') => uses.push(rest[1..].to_owned()),
                    Some(rest) if !flag.starts_with("--") => uses.push(rest.to_owned()),
                    _ => {}
                }
            }
        }
        uses
    }

    fn has(&self, flags: &[&str]) -> bool {
        !self.uses(flags).is_empty()
    }

    fn mentions(&self, flags: &[&str], words: &[&str]) -> bool {
        self.uses(flags).iter().any(|value| words.iter().any(|word| value.contains(word)))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

fn mode(is_set: bool, may_be_set: bool) -> PermissionMode {
    match (is_set, may_be_set) {
        (true, _) => PermissionMode::Set,
        (false, true) => PermissionMode::Unknown,
        (false, false) => PermissionMode::Unset,
    }
}

pub const CODEX: Permissions = Permissions {
    mode: |card| {
        let bypasses = ["--yolo", "--dangerously-bypass-approvals-and-sandbox"];
        let is_set = card.has(&["--sandbox", "-s", "--approve-for-me", "--full-auto"])
            || card.has(&bypasses)
            || card.mentions(&["--config", "-c"], &["sandbox_mode", "default_permissions"]);
        mode(is_set, card.has(&["--profile", "-p"]))
    },
    editing: &["--sandbox", "workspace-write"],
    remedy: r#"args = ["--sandbox", "workspace-write"]"#,
};

pub const CLAUDE: Permissions = Permissions {
    mode: |card| {
        let is_set =
            card.has(&["--permission-mode", "--dangerously-skip-permissions", "--permission-prompt-tool"])
                || card.mentions(&["--settings"], &["defaultMode"]);
        let names_a_file =
            card.uses(&["--settings"]).iter().any(|value| !value.trim_start().starts_with('{'));
        // A rule such as `Edit(src/**)` means that nothing else is to be edited.
        let has_rules =
            card.mentions(&["--allowedTools", "--allowed-tools", "--settings"], &["Edit", "Write"]);
        mode(is_set, names_a_file || has_rules || card.has(&["--agent"]))
    },
    editing: &["--permission-mode", "acceptEdits"],
    remedy: r#"args = ["--permission-mode", "acceptEdits"]"#,
};

pub const GEMINI: Permissions = Permissions {
    mode: |card| {
        let has_settings = card.variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH").is_some()
            || card.variable("GEMINI_CLI_SYSTEM_DEFAULTS_PATH").is_some();
        let is_set = card.has(&["--approval-mode", "--approvalMode", "--yolo", "-y"]);
        mode(is_set, has_settings || card.has(&["--policy", "--admin-policy"]))
    },
    editing: &["--approval-mode", "auto_edit"],
    remedy: r#"args = ["--approval-mode", "auto_edit"]"#,
};

/// It edits by default. Its one way to overrule a user's settings would also drop their rules for single files.
pub const OPENCODE: Permissions = Permissions {
    mode: |card| {
        let is_set = card.has(&["--agent", "--auto", "--yolo", "--dangerously-skip-permissions"])
            || card.variable("OPENCODE_PERMISSION").is_some()
            || card.variable("OPENCODE_CONFIG_CONTENT").is_some_and(|config| config.contains("permission"));
        mode(is_set, false)
    },
    editing: &[],
    remedy: r#"env = { OPENCODE_PERMISSION = '{"edit":"allow"}' }"#,
};
