//! Pure health checks over Kubernetes objects
