//! Which of an API server's callers are its users, and not its own parts or its pods.

use super::certificates::KUBELET_CLIENT;

/// The controller-manager's service accounts. A user's own in kube-system seldom has such a name.
const CONTROLLERS: &str = "^system:serviceaccount:kube-system:.*-(controller|collector|autoscaler|binder|publisher|cleaner|signer)$";

/// The match conditions that all hold for a user's call.
pub(super) fn conditions() -> Vec<String> {
    vec![
        "!request.user.startsWith('system:') || request.user.startsWith('system:serviceaccount:')"
            .into(),
        format!("request.user != '{KUBELET_CLIENT}' && !request.user.matches('{CONTROLLERS}')"),
        "!has(request.extra) || !('authentication.kubernetes.io/pod-name' in request.extra)".into(),
    ]
}
