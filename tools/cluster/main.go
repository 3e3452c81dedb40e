// Command cluster runs three nodes on this host to try, until it is interrupted.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/devserver"
)

const (
	nodes              = 3
	firstAPI, firstSSH = 7701, 2231
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	options := devserver.ClusterOptions{Lease: 15 * time.Second, Args: []string{"--idle", "30s", "--hibernate-after", "10m"}}
	var api, ssh [nodes]net.Listener
	for i := range nodes {
		var sshErr error
		api[i], err = listen(firstAPI + i)
		if ssh[i], sshErr = listen(firstSSH + i); err != nil || sshErr != nil {
			return errors.Join(err, sshErr)
		}
		// With the same port inside, the URLs that a node gives out work here.
		options.Nodes = append(options.Nodes, devserver.NodeOptions{
			Port: api[i].Addr().(*net.TCPAddr).Port, Args: []string{"--ssh-address", ssh[i].Addr().String()},
		})
	}
	fmt.Fprintln(os.Stderr, "Starting PostgreSQL, SeaweedFS and three nodes")
	c, err := devserver.StartCluster(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Discard()) }()

	fmt.Println()
	for i, n := range c.Nodes {
		go forward(ctx, api[i], n, api[i].Addr().String())
		go forward(ctx, ssh[i], n, n.SSH)
		fmt.Printf("%s  %s  ssh %s  server %d  log %s\n", n.Name, n.URL, ssh[i].Addr(), n.PID(), n.Data.Log())
	}
	fmt.Printf(`
In another shell:
  export ROOST_URL=%s ROOST_TOKEN=$(sudo cat %s)
  bin/roost node list
  bin/roost create web
  bin/roost --url %s exec web -- hostname

To see a node lose its lease, and get it back: sudo kill -STOP SERVER, then -CONT.
The nodes are on a closed network, so machines reach nothing outside.
Ctrl-C deletes it all.
`, c.Nodes[0].URL, c.Nodes[0].Data.AdminToken(), c.Nodes[1].URL)
	<-ctx.Done()
	fmt.Fprintln(os.Stderr, "\nCleaning up")
	return nil
}

// listen takes any port if that one is in use.
func listen(port int) (net.Listener, error) {
	if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
		return l, nil
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

// forward passes connections to an address in a node's namespace.
func forward(ctx context.Context, l net.Listener, n *devserver.Node, address string) {
	for outside, err := l.Accept(); err == nil; outside, err = l.Accept() {
		go func() {
			defer outside.Close()
			inside, err := n.DialContext(ctx, "tcp", address)
			if err != nil {
				return
			}
			defer inside.Close()
			go func() {
				_, _ = io.Copy(inside, outside) // either end's failure ends the copy below
				_ = inside.(*net.TCPConn).CloseWrite()
			}()
			_, _ = io.Copy(outside, inside)
		}()
	}
}
