package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/undo"
)

// stocked is a server with that many machines kept ready, and with spare runtimes, as by default.
// A server of devserver's otherwise has neither.
func stocked(isolation, ready string) devserver.Options {
	return devserver.Options{Isolation: isolation, Args: []string{"--ready", ready, "--spare", "2"}}
}

// benchmark is what the measures share.
type benchmark struct {
	ctx   context.Context
	runs  bench.Runs
	parts devserver.Parts
	dir   string // for the baselines' files

	// server lasts for the whole run, and lab makes gVisor machines on it.
	server *devserver.Server
	lab    *bench.Lab
	// servers has that one, and those of the present measure.
	servers []*devserver.Server

	// These are made at their first use.
	image  *hostImage
	engine *podman
	astro  *astroTree

	afterMeasure, atEnd undo.Stack
}

func (b *benchmark) setUp(chosen []measure) (err error) {
	if b.parts, err = devserver.Prepare(); err != nil {
		return err
	}
	options := stocked("gvisor", "1")
	options.Interpreter = slices.ContainsFunc(chosen, func(m measure) bool { return m.name == "interpreter" })
	if b.server, err = devserver.Start(options); err != nil {
		return err
	}
	b.atEnd.Push(b.server.Close)
	b.servers, b.lab = []*devserver.Server{b.server}, b.labOf(client.MachineOptions{})
	if b.dir, err = b.parts.TempDir(); err != nil {
		return err
	}
	b.atEnd.Push(func() error { return os.RemoveAll(b.dir) })
	return nil
}

func (b *benchmark) labOf(options client.MachineOptions) *bench.Lab {
	return bench.NewLab(b.server.Client, options)
}

// ownServer starts one that ends with the measure.
func (b *benchmark) ownServer(options devserver.Options) (*devserver.Server, *bench.Lab, error) {
	server, err := devserver.Start(options)
	if err != nil {
		return nil, nil, err
	}
	b.servers = append(b.servers, server)
	b.afterMeasure.Push(func() error {
		b.servers = b.servers[:len(b.servers)-1]
		return server.Close()
	})
	return server, bench.NewLab(server.Client, client.MachineOptions{}), nil
}

func (b *benchmark) interleave(runs int, trials ...bench.Trial) ([]bench.Result, error) {
	return bench.Interleave(b.ctx, runs, b.settle, trials...)
}

func (b *benchmark) destroyAll() error {
	machines, err := b.server.Client.ListMachines(b.ctx, client.ListOptions{})
	for _, m := range machines {
		err = errors.Join(err, b.server.Client.Machine(m.Name).Destroy(b.ctx))
	}
	return err
}

// post sends JSON to the server, and fails if that refuses it.
func (b *benchmark) post(path, body string, header http.Header) ([]byte, error) {
	req, err := http.NewRequestWithContext(b.ctx, http.MethodPost, b.server.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s answered %s", path, answer)
	}
	return answer, err
}
