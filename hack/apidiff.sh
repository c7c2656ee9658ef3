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

# changes prints how the package $1 differs from the released one, but for a type that is only in
# another of our packages now. apidiff cannot see that the alias which stays behind makes that safe.
changes() {
	"$apidiff" -incompatible "$released/api" "$1" | tee "$released/raw" |
		sed -E -e "s|$module/[a-z/]*\.||g" | sed -e '/: changed from \(.*\) to \1$/d'
}

module=$(go list -m)
status=0
for package in $(cd "$released" && go list ./pkg/... | grep -v /internal/); do
	(cd "$released" && "$apidiff" -w api "$package")
	found=$(changes "$package")
	# A type that has moved is compared, field by field, with its new home.
	for moved in $(sed -n -E "s|^- ([A-Za-z]+): changed from [A-Za-z]+ to ($module/[a-z/]*)\.[A-Za-z]+$|\2.\1|p" "$released/raw"); do
		found+=$(changes "${moved%.*}" | sed -n -E "/^- \(?\*?${moved##*.}[.):]/p")
	done
	if [ -n "$found" ]; then
		printf '%s is no longer compatible with %s:\n%s\n' "$package" "$release" "$found"
		status=1
	fi
done
exit "$status"
