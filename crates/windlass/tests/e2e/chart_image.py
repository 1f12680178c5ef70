"""chart_image.py NAME BINARY: writes to standard output an image like that of the chart's Containerfile.

No registry can be reached, so it has only the binary and the libraries that this machine gives it.
"""

import hashlib, io, json, pathlib, re, subprocess, sys, tarfile


def archive(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


name, binary = sys.argv[1:]
libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", binary], text=True))
places = {"usr/local/bin/windlass": binary} | {path[1:]: path for path in [*libraries, "/etc/ssl/certs/ca-certificates.crt"]}
layer = archive({inside: pathlib.Path(outside).read_bytes() for inside, outside in places.items()})
rootfs = {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]}
config = {"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/usr/local/bin"]}, "rootfs": rootfs}
manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
sys.stdout.buffer.write(archive({"layer.tar": layer, "config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}))
