// Package integration tests Evenkeel against a real etcd and API server.
package integration
