package controlplane

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// credentials are the secrets of one control plane. They outlive any one API server.
type credentials struct {
	token   string
	certPEM []byte

	tokenFile, certFile, keyFile, serviceAccountKeyFile string
}

func newCredentials(dir string) (*credentials, error) {
	certPEM, keyPEM, err := newServingCert()
	if err != nil {
		return nil, err
	}
	serviceAccountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	c := &credentials{
		token:                 rand.Text(),
		certPEM:               certPEM,
		tokenFile:             filepath.Join(dir, "tokens.csv"),
		certFile:              filepath.Join(dir, "serving.crt"),
		keyFile:               filepath.Join(dir, "serving.key"),
		serviceAccountKeyFile: filepath.Join(dir, "service-account.key"),
	}
	return c, errors.Join(
		os.WriteFile(c.tokenFile, []byte(c.token+",admin,admin,"+user.SystemPrivilegedGroup+"\n"), 0o600),
		os.WriteFile(c.certFile, certPEM, 0o600),
		os.WriteFile(c.keyFile, keyPEM, 0o600),
		os.WriteFile(c.serviceAccountKeyFile, serviceAccountKey, 0o600),
	)
}

// newServingCert makes a self-signed certificate for loopback. client-go's generator would spend a
// good part of the start-up time on RSA keys.
func newServingCert() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "evenkeel"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             now.Add(-time.Hour),
		NotAfter:              now.AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}), keyPEM, err
}

func (c *credentials) adminConfig(address string) *rest.Config {
	return &rest.Config{
		Host:               "https://" + address,
		BearerToken:        c.token,
		TLSClientConfig:    rest.TLSClientConfig{CAData: c.certPEM},
		QPS:                -1,
		DisableCompression: true,
		WarningHandler:     rest.NoWarnings{},
		// With a proxy function, client-go also gives each client a connection of its own, and
		// keeps none of them in its process-wide cache.
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	}
}
