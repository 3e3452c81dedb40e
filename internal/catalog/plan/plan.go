// Package plan describes the build of an image, apart from the language that it
// was asked for in. All variables have been replaced.
package plan

// Plan is a build. Each stage follows those that it needs, and the last one
// becomes the image.
type Plan []*Stage

// Stage is a machine and what is done in it.
type Stage struct {
	Origin
	// It starts from the named Image, or as Parent ends, or else empty.
	Image  string
	Parent *Stage
	Steps  []Step
	// Config holds after the last step.
	Config Config
}

// Config is what an image says about its commands, as in the package image, which
// the command line cannot import.
type Config struct {
	Env             []string
	User, WorkDir   string
	Entrypoint, Cmd []string
	// PackageHosts are found anew in the finished image.
	PackageHosts []string
}

// Origin is how the user knows a stage or a step.
type Origin struct {
	// Place is such as "line 3".
	Place, Text string
}

// Step has at most one action. One without any is only shown.
type Step struct {
	Origin
	Run     *Run
	Copy    *Copy
	MakeDir *MakeDir
}

// Run is a command. Whatever it leaves running is ended.
type Run struct {
	Args []string
	// Script, if set, is made a program, whose path follows Args.
	Script string
	Env    []string
	// User is "user[:group]". Without one it is root.
	User, Dir string
	Mounts    []Mount
}

// Mount is a place whose contents a command sees and the image does not get.
type Mount struct {
	Target string
	// Files, if set, has one source, of which the command gets a copy.
	Files *Files
	// Otherwise it is a directory, with this owner and mode. It starts empty, and if
	// Cache names it, it lasts for the stage.
	Cache, Owner, Mode string
}

// Files selects files of a stage, or without one, of the build's context.
type Files struct {
	Stage *Stage
	// Sources may have wildcards. A directory stands for its contents.
	Sources, Exclude []string
}

// Copy writes files.
type Copy struct {
	Files
	Inline []InlineFile
	// Unpack makes an archive in the context stand for its contents.
	Unpack bool
	// Literal says that the sources in the context have no wildcards, and that a link is
	// copied as a link.
	Literal bool
	// Dest, Owner, Mode and KeepDirs are as in wire.WriteTree.
	Dest, Owner, Mode string
	KeepDirs          bool
}

// InlineFile is a file that the plan itself holds.
type InlineFile struct{ Name, Contents string }

// MakeDir makes a directory and its parents, for Owner, where they are missing.
type MakeDir struct{ Path, Owner string }

// Reads returns the selections that the step reads.
func (s Step) Reads() (all []Files) {
	if s.Copy != nil && len(s.Copy.Sources) > 0 {
		all = append(all, s.Copy.Files)
	}
	if s.Run != nil {
		for _, m := range s.Run.Mounts {
			if m.Files != nil {
				all = append(all, *m.Files)
			}
		}
	}
	return all
}

// ReadsContext reports whether the build needs its context.
func (p Plan) ReadsContext() bool {
	for _, stage := range p {
		for _, step := range stage.Steps {
			for _, files := range step.Reads() {
				if files.Stage == nil {
					return true
				}
			}
		}
	}
	return false
}
