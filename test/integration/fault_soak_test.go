package integration

import (
	"flag"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
)

var soakDuration = flag.Duration("soak", 20*time.Minute, "for BenchmarkSoak: how long to churn")

const (
	soakRound   = 15 * time.Second
	soakSamples = 20
	// soakProfileRate is the mean number of bytes between two allocations in the heap profile.
	soakProfileRate = 8192

	// What the last third of a run may have over the middle third. The first is for warming up.
	soakHeapMargin      = 1 << 20
	soakGoroutineMargin = 5
)

// BenchmarkSoak is `make soak`. It is a benchmark so that `make test` compiles it, and does not run it.
func BenchmarkSoak(b *testing.B) {
	require.GreaterOrEqual(b, *soakDuration, 2*time.Minute, "-soak is too short to show a trend")
	f := newFaultCluster(b, tc.New(b))
	f.StartControllers(controlplane.Disruption)
	sched, probe := soakStartScheduler(b, f)
	sched.failOneIn(20)

	var samples []soakSample
	b.Log("  time  rounds   binds  evictions  heap MiB  events  histograms  the rest  goroutines")
	began, ticker := time.Now(), time.NewTicker(soakRound)
	defer ticker.Stop()
	for round := 1; len(samples) < soakSamples && time.Since(began) < *soakDuration+soakRound/2; round++ {
		s := f.newScene(fmt.Sprint("r", round), 1, uint64(round))
		s.waitBudgetCounted()
		s.send(0)
		faultClear(b, f.Cluster, faultSceneLabel+"!="+s.name)
		s.send(1)
		s.send(2)
		s.finish()
		require.False(b, b.Failed(), "in round %d", round)

		<-ticker.C
		if elapsed := time.Since(began); elapsed+soakRound/2 >= *soakDuration/soakSamples*time.Duration(len(samples)+1) {
			sample := soakMeasure(b, probe)
			samples = append(samples, sample)
			b.Logf("%6s %7d %7d %10d %9.1f %7.1f %11.1f %9.1f %11d", elapsed.Round(time.Second), round, f.checker.Binds, f.checker.Evictions,
				soakMiB(sample.heap), soakMiB(sample.events), soakMiB(sample.histograms), soakMiB(sample.rest()), sample.goroutines)
		}
	}
	require.GreaterOrEqual(b, len(samples), 6, "the machine is too slow for so short a run")
	require.Empty(b, soakGrowth(samples))
	sched.stop(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(f.checker.Binds), "binds")
}

// soakStartScheduler also returns a client for the scheduler's own port.
func soakStartScheduler(b *testing.B, f *faultCluster) (faultScheduler, rest.Interface) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	address := listener.Addr().(*net.TCPAddr)
	require.NoError(b, listener.Close())

	certs, kubeconfig := b.TempDir(), f.Kubeconfig()
	buildSchedulerBinary(b)
	b.Setenv("GODEBUG", fmt.Sprint("memprofilerate=", soakProfileRate))
	sched := f.startScheduler("--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", address.Port), "--cert-dir", certs,
		"--authentication-kubeconfig", kubeconfig, "--authentication-skip-lookup", "--authorization-kubeconfig", kubeconfig)

	config := rest.CopyConfig(f.Config)
	config.Host, config.TLSClientConfig = "https://"+address.String(), rest.TLSClientConfig{CAFile: filepath.Join(certs, "kube-scheduler.crt")}
	client, err := kubernetes.NewForConfig(config)
	require.NoError(b, err)
	return sched, client.Discovery().RESTClient()
}

type soakSample struct {
	// heap is what is live after a collection. Two parts of it are upstream's, bounded, and slow enough
	// to hide a leak: client-go keeps each event for 6 to 12 minutes, and a histogram gains a bucket for
	// each new range of latencies.
	heap, events, histograms int
	goroutines               int
}

func (s soakSample) rest() int { return s.heap - s.events - s.histograms }

func soakMiB(bytes int) float64 { return float64(bytes) / (1 << 20) }

func soakMeasure(b *testing.B, probe rest.Interface) (sample soakSample) {
	read := func(profile, debug string) string {
		text, err := probe.Get().AbsPath("/debug/pprof", profile).Param("debug", debug).Param("gc", "1").DoRaw(b.Context())
		require.NoError(b, err)
		return string(text)
	}
	_, err := fmt.Sscanf(read("goroutine", "1"), "goroutine profile: total %d", &sample.goroutines)
	require.NoError(b, err)

	// It takes two collections to empty the pools of buffers.
	read("heap", "0")
	heap := read("heap", "1")
	_, stats, _ := strings.Cut(heap, "# HeapAlloc = ")
	_, err = fmt.Sscan(stats, &sample.heap)
	require.NoError(b, err)
	for record := range strings.SplitSeq(heap, "\n\n") {
		var objects, bytes float64
		if _, err := fmt.Sscanf(record, "%f: %f", &objects, &bytes); err != nil || objects == 0 {
			continue
		}
		// Divide by the chance that an object of this size was sampled.
		switch size := int(bytes / -math.Expm1(-bytes/objects/soakProfileRate)); {
		case strings.Contains(record, "k8s.io/client-go/tools/events."):
			sample.events += size
		case strings.Contains(record, "prometheus.addToBucket"):
			sample.histograms += size
		}
	}
	require.Positive(b, sample.events, "the heap profile shows no event")
	return sample
}

// soakGrowth compares the median of the last third of the samples with that of the middle third.
func soakGrowth(samples []soakSample) (growth []string) {
	medians := func(value func(soakSample) int) (middle, last int) {
		values := make([]int, len(samples))
		for i, sample := range samples {
			values[i] = value(sample)
		}
		third := (len(values) + 1) / 3
		median := func(end int) int { return slices.Sorted(slices.Values(values[end-third : end]))[third/2] }
		return median(len(values) - third), median(len(values))
	}
	if middle, last := medians(soakSample.rest); last > middle+soakHeapMargin {
		growth = append(growth, fmt.Sprintf("the heap grew from %.1f to %.1f MiB", soakMiB(middle), soakMiB(last)))
	}
	if middle, last := medians(func(s soakSample) int { return s.goroutines }); last > middle+soakGoroutineMargin {
		growth = append(growth, fmt.Sprintf("the goroutines grew from %d to %d", middle, last))
	}
	return growth
}

func TestSoakNoticesGrowth(t *testing.T) {
	series := func(sample func(minute int) soakSample) (samples []soakSample) {
		for minute := range soakSamples {
			samples = append(samples, sample(minute))
		}
		return samples
	}
	assert.Empty(t, soakGrowth(series(func(minute int) soakSample {
		warmedUp, events := min(minute, 5), minute<<20
		return soakSample{heap: warmedUp<<22 + events, events: events, goroutines: 20 * warmedUp}
	})))
	assert.Equal(t, []string{"the heap grew from 2.2 to 4.0 MiB", "the goroutines grew from 9 to 16"},
		soakGrowth(series(func(minute int) soakSample { return soakSample{heap: minute << 18, goroutines: minute} })))
}
