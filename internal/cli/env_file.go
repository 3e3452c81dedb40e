package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxEnvFileBytes = 1 << 20

// addEnvFileFlag adds the variables of files to env. They go before those of --env,
// which therefore win.
func addEnvFileFlag(cmd *cobra.Command, env *envFlag) {
	cmd.Flags().Var(&envFileFlag{env: env}, "env-file", "a file of KEY=VALUE lines, which --env overrides; may be repeated")
	_ = cmd.MarkFlagFilename("env-file") // the flag exists
}

type envFileFlag struct {
	env *envFlag
	// added counts the pairs at the start of env that came from files.
	added int
}

func (f *envFileFlag) String() string { return "" }
func (f *envFileFlag) Type() string   { return "file" }

func (f *envFileFlag) Set(path string) error {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
	}
	// Windows editors add a byte order mark, and some write UTF-16.
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxEnvFileBytes+1))
	if err != nil {
		return err
	} else if len(data) > maxEnvFileBytes {
		return fmt.Errorf("it is over %s, which is too large for an environment", formatSize(maxEnvFileBytes))
	}
	pairs, err := parseEnvFile(string(data))
	if err != nil {
		return err
	}
	*f.env = slices.Insert(*f.env, f.added, pairs...)
	f.added += len(pairs)
	return nil
}

var (
	envKey       = regexp.MustCompile(`^(?:export[\s\p{Zs}]+)?([A-Za-z_][A-Za-z0-9_.-]*)$`)
	envComment   = regexp.MustCompile(`[\s\p{Zs}]#.*`)
	envQuoted    = regexp.MustCompile(`(?s)^(?:'[^']*'|"(?:[^"\\]|\\.)*")`)
	envEscapes   = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, `\n`, "\n")
	envLineBreak = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// parseEnvFile returns KEY=VALUE pairs. Its errors quote nothing, since any part of
// a bad line may be a secret. The libraries for this format expand $NAME in a
// password, and name no line.
func parseEnvFile(text string) (pairs []string, err error) {
	text = envLineBreak.Replace(text)
	for rest := text; rest != ""; {
		start := len(text) - len(rest)
		var pair string
		pair, rest, err = nextEnvPair(rest)
		if !utf8.ValidString(pair) || strings.Contains(text[start:len(text)-len(rest)], "\x00") {
			err = errors.New("it is not text in UTF-8; save the file as that")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", 1+strings.Count(text[:start], "\n"), err)
		}
		if pair != "" {
			pairs = append(pairs, pair)
		}
	}
	return pairs, nil
}

// nextEnvPair reads one line, or more for a quoted value. A comment gives no pair.
func nextEnvPair(text string) (pair, rest string, _ error) {
	line, rest, _ := strings.Cut(text, "\n")
	if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
		return "", rest, nil
	}
	left, right, assigned := strings.Cut(line, "=")
	match := envKey.FindStringSubmatch(strings.TrimSpace(left))
	if match == nil {
		return "", rest, errors.New("write KEY=VALUE, with a key of letters, digits and _ that starts with no digit")
	}
	key, value := match[1], strings.TrimSpace(right)
	switch first, _ := utf8.DecodeRuneInString(value); {
	case !assigned:
		var set bool
		if value, set = os.LookupEnv(key); !set {
			return "", rest, errors.New("a key alone passes on your own variable, and this one is not set; write KEY=VALUE")
		}
	case strings.ContainsRune("“”„‘’", first):
		return "", rest, errors.New(`the value starts with a curly quote; use straight ones, as in KEY="VALUE"`)
	case first == '"' || first == '\'':
		text = text[len(left)+strings.IndexRune(text[len(left):], first):]
		quoted := envQuoted.FindString(text)
		after, rest, _ := strings.Cut(text[len(quoted):], "\n")
		if after = strings.TrimSpace(after); quoted == "" || after != "" && after[0] != '#' {
			return "", rest, errors.New("the value's quote is not closed, or text follows it")
		}
		if value = quoted[1 : len(quoted)-1]; first == '"' {
			value = envEscapes.Replace(value)
		}
		return key + "=" + value, rest, nil
	default:
		value = strings.TrimSpace(envComment.ReplaceAllString(right, ""))
	}
	return key + "=" + value, rest, nil
}
