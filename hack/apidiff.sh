#!/usr/bin/env bash
# Fails if a program that was written against the released Go API would no longer compile.
# Usage: hack/apidiff.sh APIDIFF RELEASE
set -euo pipefail
apidiff=$(realpath "$1")
release=$2
cd "$(dirname "$0")/.."

if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
	echo "This checkout lacks the release $release, so the Go API is not compared with it."
	exit 0
fi

# The release is compiled against today's dependencies, as a program that upgrades would be. The
# folder is always the same, so that the build cache holds.
released=$PWD/bin/released
rm -rf "$released"
mkdir -p "$released"
git archive "$release" pkg internal | tar -x -C "$released"
cp go.mod go.sum "$released"

status=0
for package in $(cd "$released" && go list ./pkg/... | grep -v /internal/); do
	(cd "$released" && "$apidiff" -w api "$package")
	changes=$("$apidiff" -incompatible "$released/api" "$package")
	if [ -n "$changes" ]; then
		printf '%s is no longer compatible with %s:\n%s\n' "$package" "$release" "$changes"
		status=1
	fi
done
exit "$status"
