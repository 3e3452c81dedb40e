// Package seaweed runs a real S3 store, SeaweedFS, for tests and tools.
package seaweed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/roostvm/roost/internal/devhost/child"
	"github.com/roostvm/roost/internal/network/namespace"
)

const (
	patience = 2 * time.Minute
	// quickVersion is preferred, since 4.18 stalls writes for its first 15 s.
	quickVersion = "4.09"
	// Tests share one bucket, since SeaweedFS gives each a set of volumes.
	bucket, accessKey = "roost", "roost"
)

// listeners are the flags of its ports. The first is S3's.
var listeners = []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}

// Options says where a server listens. The zero value is a free port on loopback.
type Options struct {
	// Namespace is the path of a network namespace whose loopback is up, and Host an address in it.
	Namespace, Host string
}

// Server is a SeaweedFS with a directory of its own.
type Server struct {
	options                    Options
	program, dir, host, secret string
	ports                      []string
	process                    *child.Process
}

// Start makes a server and waits until it stores objects. Call Close.
func Start(options Options) (_ *Server, err error) {
	s := &Server{options: options, host: cmp.Or(options.Host, "127.0.0.1"), secret: rand.Text()}
	if s.program, err = findProgram(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "roost-seaweed-"); err != nil {
		return nil, err
	}
	for range 3 { // another program may take a port first
		if err = errors.Join(s.initialize(), s.choosePorts()); err == nil {
			err = s.Resume()
		}
		if err == nil {
			return s, nil
		}
	}
	return nil, errors.Join(err, s.Close())
}

// findProgram looks in the checkout that holds the working directory, and then on the PATH.
func findProgram() (string, error) {
	for _, version := range []string{quickVersion, "*"} {
		for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if found, _ := filepath.Glob(filepath.Join(dir, ".tools/seaweedfs-"+version+"/bin/weed")); len(found) > 0 {
				return found[0], nil
			}
		}
	}
	if path, err := exec.LookPath("weed"); err == nil {
		return path, nil
	}
	return "", errors.New("SeaweedFS is not installed; run: make servers")
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) address() string { return net.JoinHostPort(s.host, s.ports[0]) }

func (s *Server) initialize() error {
	identities := fmt.Appendf(nil, `{"identities": [{"name": "roost", "credentials": [{"accessKey": %q, "secretKey": %q}],
		"actions": ["Admin", "Read", "Write", "List"]}]}`, accessKey, s.secret)
	return errors.Join(os.RemoveAll(s.path("data")), os.Mkdir(s.path("data"), 0o700), os.WriteFile(s.path("s3.json"), identities, 0o600))
}

func (s *Server) choosePorts() error {
	s.ports = nil
	for range listeners {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer l.Close()
		s.ports = append(s.ports, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	return nil
}

// Resume starts a server that has been stopped, at the same address.
func (s *Server) Resume() error {
	log, err := os.OpenFile(s.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	args := []string{
		s.program, "-logtostderr", "server", "-dir=" + s.path("data"), "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.peers=none", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=4096", "-volume.max=64", "-volume.minFreeSpace=64MiB",
		"-filer", "-filer.localSocket=" + s.path("filer.sock"), "-s3", "-s3.ip.bind=" + s.host, "-s3.config=" + s.path("s3.json"),
		"-s3.localSocket=" + s.path("s3.sock"), "-s3.port.iceberg=0", "-s3.iam=false",
	}
	for i, flag := range listeners {
		args = append(args, "-"+flag+"="+s.ports[i])
	}
	if s.options.Namespace != "" {
		args = slices.Concat([]string{"nsenter", "--net=" + s.options.Namespace}, args)
	}
	cmd := exec.Command(args[0], args[1:]...)
	// It takes settings from its environment and its home too.
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = s.dir, log, log, []string{"HOME=" + s.dir, "TMPDIR=" + s.dir}
	if s.process, err = child.Start(cmd); err != nil {
		return err
	}
	for deadline := time.After(patience); ; {
		if err = s.probe(); err == nil {
			return nil
		}
		select {
		case <-s.process.Exited():
			s.Crash()
			return fmt.Errorf("SeaweedFS ended at once:\n%s", s.Log())
		case <-deadline:
			s.Crash()
			return fmt.Errorf("SeaweedFS did not start: %w\n%s", err, s.Log())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// probe makes the bucket, and writes to it.
func (s *Server) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	client, err := minio.New(s.address(), &minio.Options{
		Creds: credentials.NewStaticV4(accessKey, s.secret, ""), Region: "us-east-1", MaxRetries: 1,
		Transport: &http.Transport{DialContext: s.dial, DisableKeepAlives: true},
	})
	if err != nil {
		return err
	}
	if exists, err := client.BucketExists(ctx, bucket); err != nil {
		return err
	} else if !exists {
		if err := client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}); err != nil {
			return err
		}
	}
	const size = 64 << 10 // enough to need a volume
	_, err = client.PutObject(ctx, bucket, "probe", strings.NewReader(strings.Repeat("x", size)), size, minio.PutObjectOptions{})
	return err
}

// dial connects to S3 from the server's own namespace.
func (s *Server) dial(ctx context.Context, _, _ string) (conn net.Conn, err error) {
	if s.options.Namespace == "" {
		return new(net.Dialer).DialContext(ctx, "tcp", s.address())
	}
	err = namespace.Do(s.options.Namespace, func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", s.address())
		return err
	})
	return conn, err
}

// NewURL returns the URL of an empty prefix, with the credentials.
func (s *Server) NewURL() string {
	address := url.URL{Scheme: "http", User: url.UserPassword(accessKey, s.secret), Host: s.address(), Path: bucket + "/" + strings.ToLower(rand.Text())}
	return address.String()
}

// Log returns all that the server has said.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.path("log")) // then it has said nothing
	return string(text)
}

// Crash kills the server, which keeps its objects.
func (s *Server) Crash() {
	s.process.Kill()
	for _, port := range s.ports { // no flag moves these
		sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")
		for _, socket := range sockets {
			os.Remove(socket)
		}
	}
}

// Close ends the server and deletes its data.
func (s *Server) Close() error {
	s.Crash()
	return os.RemoveAll(s.dir)
}
