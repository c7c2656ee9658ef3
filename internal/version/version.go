// Package version reports the version that the build stamped.
package version

// version is set by the Makefile.
var version = "dev"

// Get returns Evenkeel's own version.
func Get() string { return version }
