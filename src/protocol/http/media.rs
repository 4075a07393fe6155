//! Media types, by a name's extension.

pub const HTML: &str = "text/html; charset=utf-8";

const TYPES: &[(&str, &[&str])] = &[
    // A page may declare its own encoding, and one in the header would overrule it.
    ("text/html", &["html", "htm"]),
    ("text/css; charset=utf-8", &["css"]),
    ("text/javascript; charset=utf-8", &["js", "mjs", "cjs"]),
    ("image/png", &["png"]),
    ("image/jpeg", &["jpg", "jpeg"]),
    ("image/svg+xml", &["svg"]),
    ("application/json", &["json", "map"]),
    (
        "text/plain; charset=utf-8",
        &[
            "txt", "text", "log", "c", "h", "cpp", "go", "py", "rs", "sh", "ini", "toml", "yaml",
            "yml",
        ],
    ),
    ("text/markdown; charset=utf-8", &["md", "markdown"]),
    ("text/csv; charset=utf-8", &["csv"]),
    ("text/calendar", &["ics"]),
    ("text/vtt", &["vtt"]),
    ("image/gif", &["gif"]),
    ("image/webp", &["webp"]),
    ("image/avif", &["avif"]),
    ("image/heic", &["heic"]),
    ("image/bmp", &["bmp"]),
    ("image/tiff", &["tif", "tiff"]),
    ("image/vnd.microsoft.icon", &["ico"]),
    ("font/woff2", &["woff2"]),
    ("font/woff", &["woff"]),
    ("font/ttf", &["ttf"]),
    ("font/otf", &["otf"]),
    ("audio/mpeg", &["mp3"]),
    ("audio/mp4", &["m4a"]),
    ("audio/aac", &["aac"]),
    ("audio/flac", &["flac"]),
    ("audio/ogg", &["ogg", "oga", "opus"]),
    ("audio/wav", &["wav"]),
    ("video/mp4", &["mp4", "m4v"]),
    ("video/mpeg", &["mpg", "mpeg"]),
    ("video/ogg", &["ogv"]),
    ("video/quicktime", &["mov"]),
    ("video/webm", &["webm"]),
    ("application/wasm", &["wasm"]),
    ("application/pdf", &["pdf"]),
    ("application/xml", &["xml", "xsl"]),
    ("application/xhtml+xml", &["xhtml"]),
    ("application/atom+xml", &["atom"]),
    ("application/rss+xml", &["rss"]),
    ("application/manifest+json", &["webmanifest"]),
    ("application/vnd.apple.mpegurl", &["m3u8"]),
    ("application/epub+zip", &["epub"]),
    ("application/zip", &["zip"]),
    ("application/gzip", &["gz", "tgz"]),
    ("application/x-tar", &["tar"]),
];

pub fn of(path: &[u8]) -> &'static str {
    let extension = path.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
    let matches = |known: &&str| known.as_bytes().eq_ignore_ascii_case(extension);
    let found = TYPES.iter().find(|(_, extensions)| extensions.iter().any(matches));
    found.map_or("application/octet-stream", |(media_type, _)| media_type)
}
