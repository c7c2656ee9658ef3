package controlplane

import (
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

const socketName = "etcd.sock"

// socketDirPattern matches the directories that can hold etcd's socket: the path must fit a socket
// address (104 bytes on macOS) and survive being written as a URL.
var socketDirPattern = regexp.MustCompile(`^/[\w./-]{1,90}$`)

type etcdServer struct {
	etcd      *embed.Etcd
	socketDir string
	endpoint  string
}

// startEtcd keeps its data in dir, which only this user may enter.
func startEtcd(ctx context.Context, dir string) (*etcdServer, error) {
	socketDir := dir
	if !socketDirPattern.MatchString(dir) {
		var err error
		if socketDir, err = os.MkdirTemp("/tmp", "evenkeel-"); err != nil {
			return nil, err
		}
	}
	socket := url.URL{Scheme: "unix", Path: filepath.Join(socketDir, socketName)}

	etcd, err := embed.StartEtcd(etcdConfig(filepath.Join(dir, "etcd"), socket))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(socketDir))
	}
	server := &etcdServer{etcd: etcd, socketDir: socketDir, endpoint: socket.String()}
	select {
	case <-etcd.Server.ReadyNotify():
		return server, nil
	case err = <-etcd.Err():
	case <-ctx.Done():
		err = ctx.Err()
	}
	server.halt()
	return nil, errors.Join(err, os.RemoveAll(socketDir))
}

func etcdConfig(dataDir string, socket url.URL) *embed.Config {
	config := embed.NewConfig()
	config.Dir = dataDir
	config.ListenClientUrls = []url.URL{socket}
	config.AdvertiseClientUrls = []url.URL{socket}
	config.EnableGRPCGateway = false
	// A lone member must name a peer address, but need not listen on it.
	config.ListenPeerUrls = nil
	config.AdvertisePeerUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.UnsafeNoFsync = true
	config.QuotaBackendBytes = 8 << 30
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	return config
}

// halt ends all writing to disk, without waiting for clients.
func (s *etcdServer) halt() { s.etcd.Server.HardStop() }

func (s *etcdServer) close() { s.etcd.Close() }
