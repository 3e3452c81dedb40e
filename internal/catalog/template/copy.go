package template

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/roostvm/roost/internal/catalog/build"
	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

func (r *run) copy(ctx context.Context, b *machine.Builder, step Step) error {
	dest, err := r.absolute(ctx, b, r.state.User, step.Args[1])
	if err != nil {
		return err
	}
	archive, err := r.uploads.read(r.org, step.Files)
	if err != nil {
		return err
	}
	defer archive.Close()
	work, err := r.cfg.Machines.Workspace()
	if err != nil {
		return err
	}
	defer func() { r.tidy(work.Close()) }()
	files, err := build.ReadContext(archive, work.Dir(), build.Limits{Bytes: build.MaxContextBytes, Room: work.Room})
	if err != nil {
		return err
	}
	defer files.Close()
	has := func(name string) bool {
		_, err := files.Stat(name)
		return err == nil
	}
	source := sourceIn(step.Args[0], has)
	if !has(source) {
		return fault.New(fault.Invalid, "the upload does not have %.200q; check the path, and that .dockerignore leaves it in", step.Args[0])
	}
	return r.do(ctx, b, files, plan.Step{Copy: &plan.Copy{
		Files: plan.Files{Sources: []string{source}}, Literal: true, KeepDirs: true,
		Dest: dest, Owner: cmp.Or(step.arg(2), r.state.User), Mode: step.arg(3),
	}})
}

// sourceIn returns what a COPY takes of its upload. The SDK has matched the pattern, so
// that is the path itself or else the directory before the first wildcard.
func sourceIn(pattern string, has func(name string) bool) string {
	source := path.Join("/", pattern)
	if has(source) {
		return source
	}
	if wild := strings.IndexAny(source, "*?[{("); wild >= 0 {
		return path.Dir(source[:wild] + "x")
	}
	return source
}
