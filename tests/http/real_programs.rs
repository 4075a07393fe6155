//! CGI programs that people really run, as Debian installs them.

use std::process::Command;

use super::*;

const PHP: &str = "/usr/bin/php-cgi";
const CGIT: &str = "/usr/lib/cgit/cgit.cgi";

#[test]
fn php_runs() {
    if !(Path::new(PHP).exists() || skip("php")) {
        return;
    }
    let site = Site::with_scripts("poll", "", &[("page.php", "")]);
    let page = format!("#!{PHP}\n<?php echo $_GET['a'] * $_POST['b'], $_SERVER['PATH_INFO'];");
    site.root.file("cgi-bin/page.php", page);
    let fields = "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 3\r\n";
    let sent = request("POST", "/cgi-bin/page.php/more?a=6", fields) + "b=7";
    assert_eq!(ask(&site.server, sent).text(), "42/more");
}

#[test]
fn git_pushes_and_clones_and_cgit_shows_the_result() {
    if !(Path::new(CGIT).exists() || skip("cgit")) {
        return;
    }
    let work = Scratch::new();
    let dir = work.0.display();
    let backend = format!("GIT_PROJECT_ROOT='{dir}' GIT_HTTP_EXPORT_ALL=1 exec git http-backend");
    let cgit = format!("CGIT_CONFIG='{dir}/cgitrc' exec {CGIT}");
    let site = Site::with_scripts("poll", "--max-body 64M", &[("git", &backend), ("cgit", &cgit)]);
    work.file("cgitrc", format!("repo.url=shared\nrepo.path={dir}/shared.git\n"));
    let mut contents = vec![0; 40_000_000];
    fastrand::Rng::with_seed(6).fill(&mut contents);
    work.file("first/large", &contents);
    work.file("first/small.txt", "small\n");

    let url = format!("http://127.0.0.1:{}/cgi-bin/git/shared.git", site.server.port);
    for arguments in [
        "init --bare -b main shared.git",
        "-C shared.git config http.receivepack true",
        "-C shared.git config core.compression 0",
        "-C first init -b main",
        "-C first config core.compression 0",
        "-C first add .",
        "-C first -c user.name=a -c user.email=a@a commit -m pushed",
        &format!("-C first push {url} main"),
        &format!("clone {url} second"),
    ] {
        let mut git = Command::new("git");
        git.args(arguments.split(' ')).current_dir(&work.0);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("no_proxy", "*");
        let ran = run(git, b"");
        assert_eq!(ran.code, Some(0), "{arguments}: {}", ran.stderr);
    }
    assert_same(&fs::read(work.0.join("second/large")).unwrap(), &contents);
    assert!(site.get("/cgi-bin/cgit/shared/log/").text().contains(">pushed<"));
    assert_eq!(site.get("/cgi-bin/cgit/shared/plain/small.txt").text(), "small\n");
}
