# The built-in releases, oldest first: conda-forge's builds, pinned by digest. A published entry never changes.
- kubernetes: v1.32.3
  artifacts:
    - architecture: amd64
      downloads:
        - conda: kubernetes-server-1.32.3-h6d84b8b_0.conda
          sha256: 2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d
          size: 65924878
          programs: [bin/kube-apiserver, bin/kube-controller-manager, bin/kube-scheduler]
        - conda: kubernetes-node-1.32.3-h6d84b8b_0.conda
          sha256: 063ee1d817ee574d52bc037651c96b7dcb7c832fc228fb705bc52a88fec86786
          size: 44484470
          programs: [bin/kubelet, bin/kube-proxy]
        - conda: kubernetes-client-1.32.3-h6d84b8b_0.conda
          sha256: 387729132844fb0c71fce73adeb1502a05d52b1ec94299d3794b7d842e96cc0c
          size: 23829497
          programs: [bin/kubectl]
        - &etcd
          conda: etcd-3.4.16-ha8f183a_0.tar.bz2
          sha256: 0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4
          size: 23939076
          programs: [bin/etcd, bin/etcdctl]
        - &coredns
          conda: coredns-1.8.4-ha8f183a_0.tar.bz2
          sha256: c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e
          size: 13820267
          programs: [bin/coredns]
        - &cni
          conda: cni-plugins-1.3.0-ha8f183a_0.conda
          sha256: 0bc7985c802700112d0e6de90bebf300518a7bf68d2767b5654ce7f90bc98245
          size: 30645988
          programs: [lib/cni/bridge, lib/cni/host-local, lib/cni/loopback, lib/cni/portmap]
      images: &images
        - {role: Pause, name: "windlass.invalid/pause:1"}
        - {role: Dns, name: "windlass.invalid/coredns:1.8.4", program: coredns}
      prerequisites: &prerequisites
        - {program: containerd, leastVersion: v1.6.0}
        - {program: runc, leastVersion: v1.1.0}
        - {program: nft, leastVersion: v1.0.1}
- kubernetes: v1.33.4
  artifacts:
    - architecture: amd64
      downloads:
        - conda: kubernetes-server-1.33.4-hc050d84_0.conda
          sha256: a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9
          size: 73267196
          programs: [bin/kube-apiserver, bin/kube-controller-manager, bin/kube-scheduler]
        - conda: kubernetes-node-1.33.4-hc050d84_0.conda
          sha256: 9b18045f00f969cfd1691a7744bdd536e531c80b01178b73fadfc3fc181cb8aa
          size: 49436300
          programs: [bin/kubelet, bin/kube-proxy]
        - conda: kubernetes-client-1.33.4-hc050d84_0.conda
          sha256: 70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1
          size: 26160218
          programs: [bin/kubectl]
        - *etcd
        - *coredns
        - *cni
      images: *images
      prerequisites: *prerequisites
- kubernetes: v1.34.0
  artifacts:
    - architecture: amd64
      downloads:
        - conda: kubernetes-server-1.34.0-h6950dcc_0.conda
          sha256: 4c17b091d4a19ee33caf4bb0a693f200acdef2509956cbdf400f7fce4b35852a
          size: 61788074
          programs: [bin/kube-apiserver, bin/kube-controller-manager, bin/kube-scheduler]
        - conda: kubernetes-node-1.34.0-h6950dcc_0.conda
          sha256: 464c7f3aa374e023cdb066b32e1715141a8c41c71a9c4c21e3a3e31199cda5cf
          size: 41525275
          programs: [bin/kubelet, bin/kube-proxy]
        - conda: kubernetes-client-1.34.0-h6950dcc_0.conda
          sha256: a6ea465425d8789a5210839c2ebfc1c8fbd6af5b99c786881229ca8b8d2e579e
          size: 26201400
          programs: [bin/kubectl]
        - *etcd
        - *coredns
        - *cni
      images: *images
      prerequisites: *prerequisites
- kubernetes: v1.34.3
  artifacts:
    - architecture: amd64
      downloads:
        - conda: kubernetes-server-1.34.3-h6950dcc_0.conda
          sha256: 631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907
          size: 62080794
          programs: [bin/kube-apiserver, bin/kube-controller-manager, bin/kube-scheduler]
        - conda: kubernetes-node-1.34.3-h6950dcc_0.conda
          sha256: d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16
          size: 41702021
          programs: [bin/kubelet, bin/kube-proxy]
        - conda: kubernetes-client-1.34.3-h6950dcc_0.conda
          sha256: 1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e
          size: 26335888
          programs: [bin/kubectl]
        - *etcd
        - *coredns
        - *cni
      images: *images
      prerequisites: *prerequisites
