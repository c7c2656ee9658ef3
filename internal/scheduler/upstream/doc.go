// Package upstream holds the seams into kube-scheduler: everything that Evenkeel relies on and that
// the scheduling framework does not promise. Each has a test here that fails if an upgrade of
// Kubernetes changes it. assumptions_test.go has those that need no code.
package upstream
