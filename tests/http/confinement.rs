//! What is never served: anything outside the root, dotfiles, special files and scripts' sources.

use std::os::unix::net::UnixListener;

use nix::sys::stat::Mode;

use super::*;

const SECRET: &str = "echo 'Content-Type: text/plain'; echo; echo ran # SECRET";

/// Serves `site`, beside which lies `site-2`.
fn start() -> Site {
    let root = Scratch::new();
    for name in ["outside", "site-2/file", "site/.env", "site/.git/config", "site/cgi-bin/run"] {
        script(&root, name, SECRET);
    }
    root.file("site/sub/open.txt", "open");
    let site = Site { server: serve(&root.0.join("site"), "--model poll --quiet"), root };
    let links = [
        ("inside", "sub/open.txt"),
        ("folder", "sub"),
        ("sub/top", ".."),
        ("round", "../site/sub"),
        ("up", ".."),
        ("out", "../outside"),
        ("twin", "../site-2"),
        ("env", ".env"),
        ("git", ".git"),
        ("source", "cgi-bin/run"),
        ("bin", "cgi-bin"),
        ("loop", "loop"),
        ("dangling", "nothing"),
        ("zero", "/dev/zero"),
        ("cgi-bin/alias", "run"),
        ("cgi-bin/out", "../../outside"),
    ];
    links.iter().for_each(|(name, to)| site.link(&format!("site/{name}"), to));
    site.link("site/absolute", site.root.0.join("site/sub/open.txt"));
    site
}

#[test]
fn a_link_works_if_it_stays_inside() {
    let site = start();
    for target in ["/inside", "/absolute", "/round/open.txt", "/folder/top/folder/open.txt"] {
        assert_eq!(site.get(target).text(), "open", "{target}");
    }
    assert_eq!(site.get("/cgi-bin/alias").text(), "ran\n");
    let page = site.get("/").text();
    let listed: Vec<_> = page.split('"').skip(5).step_by(2).collect();
    assert_eq!(listed, ["absolute", "cgi-bin/", "folder/", "inside", "round/", "sub/"]);
}

#[test]
fn no_link_or_spelling_reveals_a_secret() {
    let site = start();
    let refusals = [
        (400, &["/../outside", "/sub/%2e%2e/%2E./outside", "/inside%00"][..]),
        (404, &["/..%2foutside", "/out", "/up/outside", "/twin/file", "/cgi-bin/out", "/zero"]),
        (
            404,
            &["/.env", "/%2eenv", "/.git/", "/.git", "/env", "/git/config", "/loop", "/dangling"],
        ),
        (403, &["/source", "/bin/run", "/bin/", "/cgi-bin/", "/cgi-bin", "/sub/top/cgi-bin/run"]),
    ];
    for (status, targets) in refusals {
        targets.iter().for_each(|target| assert_eq!(site.get(target).status, status, "{target}"));
    }
    let names = "cgi-bin CGI-BIN %63gi-bin run RUN bin source sub top up site outside twin file .. \
                 %2e%2e . .env git config folder run%20 run. %5c %2f";
    let (names, mut random) =
        (Vec::from_iter(names.split(' ').chain([""])), fastrand::Rng::with_seed(5));
    for _ in 0..1500 {
        let path = (0..random.usize(1..5)).map(|_| format!("/{}", random.choice(&names).unwrap()));
        let target: String = path.collect();
        let response = site.get(&target);
        assert!(!String::from_utf8_lossy(&response.body).contains("SECRET"), "{target}");
    }
}

/// A site without scripts is searched in another way.
#[test]
fn secrets_stay_hidden_without_cgi_bin_too() {
    let site = start();
    fs::remove_dir_all(site.root.0.join("site/cgi-bin")).unwrap();
    for target in ["/up/outside", "/twin/file", "/.git/config", "/git/config", "/sub/top/env"] {
        assert_eq!(site.get(target).status, 404, "{target}");
    }
    assert_eq!(["/sub/open.txt", "/folder/open.txt"].map(|it| site.get(it).text()), ["open"; 2]);
}

/// This is also how a file system that ignores case looks: one folder with two names.
#[test]
fn cgi_bin_may_be_a_link_and_is_closed_under_its_other_name() {
    let (site, elsewhere) = (Site::new("poll", ""), Scratch::new());
    script(&site.root, "scripts/run", SECRET);
    script(&elsewhere, "run", SECRET);
    site.link("cgi-bin", "scripts");
    assert_eq!(site.get("/cgi-bin/run").text(), "ran\n");
    assert_eq!([site.get("/scripts/run").status, site.get("/scripts/").status], [403, 403]);
    for (folder, target, status) in
        [(&elsewhere, "/cgi-bin/run", 200), (&site.root, "/cgi-bin/scripts/run", 403)]
    {
        fs::remove_file(site.root.0.join("cgi-bin")).unwrap();
        site.link("cgi-bin", &folder.0);
        assert_eq!(site.get(target).status, status);
    }
}

#[test]
fn special_files_are_refused_at_once_and_not_listed() {
    let site = Site::new("poll", "");
    for name in ["fifo", "index.html"] {
        nix::unistd::mkfifo(&site.root.0.join(name), Mode::S_IRWXU).unwrap();
    }
    let _socket = UnixListener::bind(site.root.0.join("socket")).unwrap();
    assert_eq!([site.get("/fifo").status, site.get("/socket").status], [403, 403]);
    assert_eq!(site.get("/").text().matches("<li>").count(), 1);
}
