//! A pass is a statement about the files that arrive, however real tools find the code.

use super::{WAYS, Way, project};
use crate::harness::Harness;
use crate::trees::sh;

const NPM: &str = r#"
echo node_modules >> .gitignore; mkdir -p packages/calc
echo '{"name": "top", "workspaces": ["packages/*"], "scripts": {"test": "node test.js"}}' > package.json
echo '{"name": "calc", "version": "1.0.0"}' > packages/calc/package.json
echo 'exports.two = 1' > packages/calc/index.js
echo 'process.exit(require("calc").two === +process.env.WANT ? 0 : 1)' > test.js
npm install --offline --no-audit --no-fund --silent"#;

const PYTHON: &str = r#"
printf '%s\n' .venv __pycache__ >> .gitignore; mkdir src; echo 'two = 1' > src/calc.py
echo 'import calc, os; assert calc.two == int(os.environ["WANT"])' > test.py"#;

/// A build backend of its own lets pip install it with no network.
const EDITABLE: &str = r#"
printf '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n' > pyproject.toml
cat > backend.py <<'END'
import os, zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    name = "calc-1-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.writestr("calc.pth", os.path.abspath("src"))
        wheel.writestr("calc-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: calc\nVersion: 1\n")
        wheel.writestr("calc-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("calc-1.dist-info/RECORD", "")
    return name
END"#;

fn install(place: &str) -> String {
    format!(
        "python3 -m venv --without-pip {place}; python3 -m pip -q --python {place}/bin/python install --no-index -e ."
    )
}

/// The engine makes `two` 2. A verifier that wants 1 would pass only on the user's old code.
fn only_right_work_arrives(script: &str, file: &str, verify: &str, env: &str) {
    let edit = format!("sed -i s/1/2/ {file}; echo done");
    let harness =
        project(script, [&edit, "exit 1"], &format!("iterations = 1\nattempts = 1\nverify = '{verify}'"));
    for (number, way) in WAYS.into_iter().enumerate() {
        for (inside, ledger) in ["$HOME/.recoup", ".recoup"].into_iter().enumerate() {
            let run = |want| {
                let run = format!("recoup run flow.toml --ledger {ledger} --id run-{number}-{inside}-{want}");
                way.start(&harness, &format!("export WANT={want} {env}\n{run}")).finish()
            };
            run(1).exits(3).says("its attempts").says("fix.1.patch");
            assert_eq!(sh(&harness, "git status --short"), "", "{way:?}");
            run(2).exits(0);
            sh(
                &harness,
                &format!("export WANT=2 {env}; {verify}; git checkout -q .; rm -rf src/__pycache__"),
            );
        }
    }
}

#[test]
fn npm_workspaces_are_verified_as_they_arrive() {
    only_right_work_arrives(NPM, "packages/calc/index.js", "npm test --silent", "");
}

#[test]
fn an_editable_install_is_verified_as_it_arrives() {
    let script = format!("{PYTHON}{EDITABLE}\n{}; WANT=1 .venv/bin/python test.py", install(".venv"));
    only_right_work_arrives(&script, "src/calc.py", "python test.py", "PATH=$PWD/.venv/bin:$PATH");
}

#[test]
fn pythonpath_is_verified_as_it_arrives_even_by_way_of_a_link() {
    let script = format!("{PYTHON}\nln -s work ../alias");
    only_right_work_arrives(&script, "src/calc.py", "python3 test.py", "PYTHONPATH=$HOME/alias/src:$PWD/src");
}

fn installed_elsewhere(keys: &str) -> Harness {
    let script = format!("{PYTHON}{EDITABLE}\n{}", install("../outer"));
    project(&script, ["sed -i s/1/2/ src/calc.py; echo done", "exit 1"], keys)
}

#[test]
fn an_install_outside_the_project_needs_an_overlay_or_a_setup() {
    let run = "export WANT=2 PATH=$HOME/outer/bin:$PATH\nrecoup run flow.toml --id demo";
    let harness = installed_elsewhere("verify = 'python test.py'");
    Way::Copied.start(&harness, run).finish().exits(3).says("calc.pth").says("`setup`");
    assert!(!harness.has("ran"));
    Way::Mounted.start(&harness, &run.replace("demo", "mounted")).finish().exits(0);

    let harness =
        installed_elsewhere(&format!("verify = '.venv/bin/python test.py'\nsetup = '{}'", install(".venv")));
    Way::Copied.start(&harness, "export WANT=2\nrecoup run flow.toml").finish().exits(0);
    assert_eq!(sh(&harness, "git status --short; [ ! -e .venv ]"), " M src/calc.py\n");
}
