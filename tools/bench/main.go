// Command bench measures roost through its API, each figure beside its baseline in
// the same run. It prints a Markdown table, and puts it into docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/bench"
)

type measure struct {
	name string
	run  func(*benchmark) ([]row, error)
}

// measures are in the order of the table.
var measures = []measure{
	{"create", (*benchmark).create},
	{"burst", (*benchmark).burst},
	{"exec", (*benchmark).exec},
	{"resume", (*benchmark).resume},
	{"wake", (*benchmark).wakeIdle},
	{"wake-1g", (*benchmark).wakeInUse},
	{"checkpoint", (*benchmark).checkpoint},
	{"restore", (*benchmark).restore},
	{"data", (*benchmark).moreData},
	{"fork", (*benchmark).forkIdle},
	{"fork-200m", (*benchmark).forkInUse},
	{"fork-ten", (*benchmark).forkIntoTen},
	{"vm", (*benchmark).vm},
	{"vm-pause", (*benchmark).vmPause},
	{"install", (*benchmark).install},
	{"build", (*benchmark).build},
	{"transfer", (*benchmark).transfer},
	{"memory", (*benchmark).memory},
	{"vm-memory", (*benchmark).vmMemory},
	{"dev", (*benchmark).dev},
	{"ssh", (*benchmark).ssh},
	{"mcp", (*benchmark).mcp},
	{"cluster", (*benchmark).cluster},
	{"interpreter", (*benchmark).interpreter},
	{"urls", (*benchmark).urls},
	{"egress", (*benchmark).egress},
	{"backup", (*benchmark).backup},
}

func main() {
	var names []string
	for _, m := range measures {
		names = append(names, m.name)
	}
	runs := flag.Int("runs", bench.DefaultRuns, "runs of each quick measure; the longer ones get a quarter or a seventh as many")
	only := flag.String("only", ".*", "a pattern for the whole name of a measure, such as 'exec|fork.*': "+strings.Join(names, ", "))
	publish := flag.Bool("publish", false, "replace the measured rows in docs/performance.md, as a whole run of full length does anyway")
	flag.Parse()
	log.SetFlags(0)
	pattern, err := regexp.Compile("^(?:" + *only + ")$")
	if err != nil || *runs < 1 || flag.NArg() > 0 {
		log.Fatal("-only takes a regular expression, and -runs a number from 1")
	}
	chosen := slices.DeleteFunc(slices.Clone(measures), func(m measure) bool { return !pattern.MatchString(m.name) })
	if len(chosen) == 0 {
		log.Fatalf("-only matches none of: %s", strings.Join(names, ", "))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	b := &benchmark{ctx: ctx, runs: bench.Runs(*runs)}
	err = b.run(chosen, *publish || len(chosen) == len(measures) && *runs >= bench.DefaultRuns)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run goes on after a measure that fails.
func (b *benchmark) run(chosen []measure, publish bool) (err error) {
	defer func() { err = errors.Join(err, b.atEnd.Run()) }()
	log.Print("Setting up the server...")
	if err := b.setUp(chosen); err != nil {
		return err
	}
	server, err := b.server.Client.ServerInfo(b.ctx)
	if err != nil {
		return err
	}
	docs, taken := filepath.Join(b.parts.Checkout, "docs"), newFigures(bench.Describe(server.Hardware))
	published := newFigures(taken.Host)
	if publish && len(chosen) < len(measures) {
		if published, err = readFigures(docs, taken.Host); err != nil {
			return err
		}
	}
	var failures error
	for _, m := range chosen {
		log.Printf("Measuring %s...", m.name)
		start := time.Now()
		rows, err := m.run(b)
		if err = errors.Join(err, b.afterMeasure.Run(), b.destroyAll()); b.ctx.Err() != nil {
			return b.ctx.Err()
		} else if err != nil {
			log.Printf("  failed: %v", err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", m.name, err))
			continue
		}
		log.Printf("  took %v", time.Since(start).Round(time.Second))
		taken.Rows[m.name], published.Rows[m.name] = rows, rows
	}
	fmt.Print(table(taken.inOrder()))
	if publish && len(taken.Rows) > 0 {
		log.Print("Writing docs/performance.md...")
		return errors.Join(failures, published.write(docs))
	}
	return failures
}
