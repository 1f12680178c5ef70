"""A stand-in for an OpenID Connect provider, on the sandboxes' gateway. It leaves its certificate and one token."""
import base64, http.server, json, pathlib, ssl, subprocess, time

URL = "https://10.77.0.1:8443"


def openssl(arguments, given=None):
    return subprocess.run(["openssl", *arguments.split()], input=given, capture_output=True, check=True).stdout


def encoded(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).rstrip(b"=").decode()


openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=issuer -addext subjectAltName=IP:10.77.0.1 -keyout issuer.key -out issuer.crt")
modulus = bytes.fromhex(openssl("rsa -in issuer.key -noout -modulus").decode().split("=")[1])
PAGES = {
    "/.well-known/openid-configuration": {"issuer": URL, "jwks_uri": f"{URL}/keys"},
    "/keys": {"keys": [{"kty": "RSA", "alg": "RS256", "n": encoded(modulus), "e": "AQAB"}]},
}


class Issuer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(PAGES[self.path]).encode())


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("issuer.crt", "issuer.key")
server = http.server.ThreadingHTTPServer(("10.77.0.1", 8443), Issuer)
server.socket = tls.wrap_socket(server.socket, server_side=True)
claims = {"iss": URL, "aud": "windlass", "sub": "ann", "groups": ["admins"], "exp": int(time.time()) + 3600}
signed = f"{encoded({'alg': 'RS256'})}.{encoded(claims)}"
pathlib.Path("token").write_text(f"{signed}.{encoded(openssl('dgst -sha256 -sign issuer.key', signed.encode()))}")
server.serve_forever()
