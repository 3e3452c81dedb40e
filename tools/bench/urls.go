package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/namespace"
)

const (
	appPort   = 3000
	appSource = `require("http").createServer((_, answer) => answer.end("ok\n")).listen(3000)`

	loadConnections = 32
	loadTime        = 2 * time.Second
)

// A transparent socket is what the gateway's rules let the guest answer.
const nginxConfig = `daemon off;
user root;
worker_processes auto;
pid %[1]s/nginx.pid;
events {}
http {
	access_log off;
	keepalive_requests 1000000;
	upstream app {
		server %[2]s:%[3]d;
		keepalive 128;
		keepalive_requests 1000000;
	}
	server {
		listen %[4]s;
		location / {
			proxy_pass http://app;
			proxy_bind %[5]s transparent;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_set_header Host $http_host;
			proxy_set_header X-Forwarded-For $remote_addr;
			proxy_set_header X-Forwarded-Host $http_host;
			proxy_set_header X-Forwarded-Proto $scheme;
		}
	}
}
`

// startNginx proxies a port on the host's loopback to the app, straight over the
// machine's link. nginx runs in the gateway namespace and inherits its listener.
func (b *benchmark) startNginx(server *devserver.Server, machineID string) (address string, stop func() error, err error) {
	runs := devserver.RunDirs(server.Data, machineID)
	if len(runs) != 1 {
		return "", nil, fmt.Errorf("the machine has %d runs", len(runs))
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", nil, err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return "", nil, err
	}
	defer socket.Close()
	address, config := listener.Addr().String(), filepath.Join(b.dir, "nginx.conf")
	text := fmt.Appendf(nil, nginxConfig, b.dir, network.GuestPrefix.Addr(), appPort, address, network.GatewayAddr)
	if err := os.WriteFile(config, text, 0o600); err != nil {
		return "", nil, err
	}
	cmd := exec.Command("nginx", "-c", config, "-e", "stderr")
	cmd.Env, cmd.ExtraFiles, cmd.Stderr = []string{"NGINX=3;"}, []*os.File{socket}, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := namespace.Do(filepath.Join(runs[0], "gateway.net"), cmd.Start); err != nil {
		return "", nil, err
	}
	stop = func() error { return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) }
	// Passing the socket made it blocking, and nginx takes it as it is.
	if err := syscall.SetNonblock(int(socket.Fd()), true); err != nil {
		return "", nil, errors.Join(err, stop())
	}
	return address, stop, nil
}

// entrance is a way to the app.
type entrance struct{ address, host, token string }

// get sends one request on a new connection.
func (e entrance) get() error {
	conn, err := net.Dial("tcp", e.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n\r\n", e.host, e.token); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && string(body) != "ok\n" {
		err = fmt.Errorf("%s answered %s: %s", e.address, resp.Status, body)
	}
	return err
}

// load returns the requests per second that wrk reaches.
func (e entrance) load() (rate float64, err error) {
	out, err := exec.Command("wrk", "--threads", "1", "--connections", fmt.Sprint(loadConnections), "--duration", loadTime.String(),
		"--timeout", "1m", "--header", "Host: "+e.host, "--header", "Authorization: Bearer "+e.token, "http://"+e.address).CombinedOutput()
	report := string(out)
	_, figure, _ := strings.Cut(report, "Requests/sec:")
	if _, unread := fmt.Sscan(figure, &rate); err != nil || unread != nil || strings.Contains(report, "Non-2xx") || strings.Contains(report, "Socket errors") {
		return 0, errors.Join(err, fmt.Errorf("wrk on %s: %s", e.address, report))
	}
	return rate, nil
}

// urls compares a machine's private URL with nginx, on a server that keeps nothing ready or spare.
func (b *benchmark) urls() (_ []row, err error) {
	server, _, err := b.ownServer(devserver.Options{Isolation: "gvisor"})
	if err != nil {
		return nil, err
	}
	info, err := server.Client.CreateMachine(b.ctx, "web", client.MachineOptions{})
	if err != nil {
		return nil, err
	}
	m := server.Client.Machine(info.Name)
	app := client.ServiceDefinition{Cmd: "node", Args: []string{"-e", appSource}, HTTPPort: appPort}
	ours := entrance{strings.TrimPrefix(server.URL, "http://"), strings.TrimPrefix(info.URL, "http://"), server.Token}
	if err := errors.Join(m.CreateService(b.ctx, "app", app, client.ServiceWatch{}), ours.get()); err != nil {
		return nil, err
	}
	address, stopNginx, err := b.startNginx(server, info.ID)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stopNginx()) }()
	throughput, err := b.compareRates(ours, entrance{address, ours.host, "none"})
	if err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Quick(), func(c *bench.Clock) error {
		_, err := m.Pause(b.ctx)
		return errors.Join(err, c.Time(ours.get))
	}, bench.Only(ours.get))
	if err != nil {
		return nil, err
	}
	return []row{throughput, compare("A request to a paused machine's URL", r[0].Took, "a running machine's", r[1].Took, 1.5)}, nil
}

func (b *benchmark) compareRates(ours, nginx entrance) (row, error) {
	const target = 0.5
	var rates [2][]float64
	for round := range b.runs.Long() + 1 {
		for i, e := range []entrance{ours, nginx} {
			rate, err := e.load()
			if err != nil {
				return row{}, err
			}
			if round > 0 {
				rates[i] = append(rates[i], rate)
			}
		}
	}
	roost, baseline := bench.Percentile(rates[0], 0.5), bench.Percentile(rates[1], 0.5)
	return row{
		Measure: "Requests a second through a private URL", Runs: len(rates[0]),
		Roost: fmt.Sprintf("%.0f", roost), Baseline: fmt.Sprintf("nginx: %.0f", baseline),
		Ratio: roost / baseline, OtherTarget: "at least " + times(target), Met: roost/baseline >= target,
	}, nil
}
