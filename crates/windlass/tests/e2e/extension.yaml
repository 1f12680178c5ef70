# An admission webhook and an aggregated API that both answer with their cluster's name. The test fills in the
# capitals. The pod borrows its node's Python.
apiVersion: v1
kind: Pod
metadata: {name: extension, labels: {app: extension}}
spec:
  volumes:
    - {name: tls, secret: {secretName: extension}}
    - {name: usr, hostPath: {path: /usr}}
    - {name: lib, hostPath: {path: /lib}}
    - {name: lib64, hostPath: {path: /lib64}}
  containers:
    - name: server
      image: windlass.invalid/pause:1
      readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 1}
      volumeMounts:
        - {name: tls, mountPath: /tls}
        - {name: usr, mountPath: /usr}
        - {name: lib, mountPath: /lib}
        - {name: lib64, mountPath: /lib64}
      command: [/usr/bin/python3, -c]
      args:
        - |
          import http.server, json, ssl
          class Handler(http.server.BaseHTTPRequestHandler):
              def answer(self, body):
                  self.send_response(200)
                  self.send_header("Content-Type", "application/json")
                  self.end_headers()
                  self.wfile.write(json.dumps(body).encode())
              def do_GET(self):
                  self.answer({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "lab.invalid/v1", "resources": [],
                               "served": "CLUSTER for " + str(self.headers["X-Remote-User"])})
              def do_POST(self):
                  review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                  review["response"] = {"uid": review.pop("request")["uid"], "allowed": False, "status": {"message": "refused by CLUSTER"}}
                  self.answer(review)
          tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
          tls.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
          server = http.server.ThreadingHTTPServer(("", 8443), Handler)
          server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
          server.serve_forever()
---
apiVersion: v1
kind: Service
metadata: {name: extension}
spec: {selector: {app: extension}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: extension}
webhooks:
  - name: extension.lab.invalid
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: default, name: extension}, caBundle: AUTHORITY}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [resourcequotas]}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.lab.invalid}
spec:
  group: lab.invalid
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: default, name: extension}
  caBundle: AUTHORITY
