// Package startup keeps the scheduler from hanging without a word as it starts. It finds which
// Kubernetes version the API server speaks, and says why a cache does not fill.
package startup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

const (
	requestTimeout = 10 * time.Second
	retryPeriod    = time.Second
	// reminderPeriod is how often a fault that lasts is logged again.
	reminderPeriod = 30 * time.Second
	// patience is how long a server may answer without telling its version. One that has just started
	// refuses the question until it has loaded its roles.
	patience = 20 * time.Second
)

// emulationDepth is how many minor versions back a Kubernetes component can emulate.
const emulationDepth = 3

// ErrNoVersion says that the API server answers, but does not tell its version.
var ErrNoVersion = errors.New("the API server does not tell its version")

// Emulable returns the minor versions that a binary can run as, newest first.
func Emulable(binary *version.Version) []*version.Version {
	versions := []*version.Version{version.MajorMinor(binary.Major(), binary.Minor())}
	for range emulationDepth {
		versions = append(versions, versions[len(versions)-1].SubtractMinor(1))
	}
	return versions
}

// Match returns the version that a binary has to run as beside a server, or an error if the server
// is too old.
func Match(binary, server *version.Version) (*version.Version, error) {
	versions := Emulable(binary)
	for _, v := range versions {
		if server.AtLeast(v) {
			return v, nil
		}
	}
	return nil, fmt.Errorf("the API server is Kubernetes %s, which is too old: this scheduler serves %s to %s",
		server, versions[len(versions)-1], versions[0])
}

// ServerVersion returns the minor version whose APIs the server offers. It waits for a server that
// is down or refuses the credentials, and says so in the log, until ctx ends.
func ServerVersion(ctx context.Context, client rest.Interface, clock clock.Clock) (*version.Version, error) {
	var logged, withheldSince time.Time
	for {
		v, err := askVersion(ctx, client)
		switch {
		case err == nil:
			return v, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !errors.Is(err, ErrNoVersion):
			withheldSince = time.Time{}
		case withheldSince.IsZero():
			withheldSince = clock.Now()
		case clock.Since(withheldSince) >= patience:
			return nil, err
		}
		if logged.IsZero() || clock.Since(logged) >= reminderPeriod {
			klog.FromContext(ctx).Error(err, "Waiting for the API server, to learn its version")
			logged = clock.Now()
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-clock.After(retryPeriod):
		}
	}
}

func askVersion(ctx context.Context, client rest.Interface) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var status int
	result := client.Get().AbsPath("/version").Do(ctx).StatusCode(&status)
	body, err := result.Raw()
	if status == http.StatusForbidden || status == http.StatusNotFound {
		return nil, fmt.Errorf("%w: GET /version: %s", ErrNoVersion, http.StatusText(status))
	}
	if err != nil {
		return nil, result.Error()
	}
	var info apiversion.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return nil, fmt.Errorf("%w: GET /version: %w", ErrNoVersion, err)
	}
	return servedVersion(info)
}

// servedVersion takes the oldest version that a server names, since one that emulates offers only
// the older version's APIs. Vendors add to each field, as in "35+" and "v1.35.2-eks-4096722", and a
// build from source can leave one empty or at zero.
func servedVersion(info apiversion.Info) (*version.Version, error) {
	var oldest *version.Version
	for _, text := range []string{info.GitVersion, info.Major + "." + info.Minor, info.EmulationMajor + "." + info.EmulationMinor} {
		v, err := version.ParseGeneric(strings.TrimSpace(text))
		if err == nil && v.Major() > 0 && (oldest == nil || v.LessThan(oldest)) {
			oldest = version.MajorMinor(v.Major(), v.Minor())
		}
	}
	if oldest == nil {
		return nil, fmt.Errorf("%w: it calls itself %q", ErrNoVersion, info.GitVersion)
	}
	return oldest, nil
}
