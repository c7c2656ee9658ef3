#!/usr/bin/env bash
# Moves the Go module in the current folder to another Kubernetes release.
# Usage: hack/set-kubernetes.sh v1.38.0
set -euo pipefail
version=${1:?usage: $0 v1.MINOR.PATCH}

# Kubernetes requires its staging modules at v0.0.0 and finds them in its own tree. Whoever imports
# it has to replace each with the published release, which is v0 where Kubernetes is v1.
upstream=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@$version")
for module in $(sed -n 's|^[[:space:]]*\(k8s.io/[^ ]*\) => ./staging/.*|\1|p' "$upstream"); do
	go mod edit -replace "$module=$module@v0${version#v1}"
	if grep -q "^[[:space:]]*$module v0.* *$" <(grep -v -e '=>' -e '// indirect' go.mod); then
		go mod edit -require "$module@v0${version#v1}"
	fi
done
go mod edit -require "k8s.io/kubernetes@$version"
go mod tidy
