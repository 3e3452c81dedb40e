package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// entry is a line of a crontab that runs a command.
type entry struct {
	file string
	line int
	text string // the line, without the space around it

	schedule schedule
	atBoot   bool
	user     string
	command  string
	input    string
	env      []string // what the lines above it set

	next time.Time // zero for never
}

func (e *entry) String() string { return fmt.Sprintf("%s:%d", e.file, e.line) }

var setting = regexp.MustCompile(`^([^\s=*@]+)\s*=\s*(.*)$`)

// parseCrontab reads a crontab. With no owner, each entry names its user. A line
// that cannot be read costs only itself.
func parseCrontab(file, owner, text string) (entries []*entry, problems []string) {
	if strings.ContainsRune(text, 0) {
		return nil, []string{file + ": ignored: it is not UTF-8 text; save it as that"}
	}
	var env []string
	for i, line := range lines(text) {
		if line == "" || line[0] == '#' {
			continue
		}
		e := &entry{file: file, line: i + 1, text: line, user: owner, env: slices.Clip(env)}
		if pair, ok := parseSetting(line); ok {
			env = append(env, pair)
			if strings.HasPrefix(pair, "CRON_TZ=") {
				problems = append(problems, fmt.Sprintf("%s: CRON_TZ has no effect; entries follow the machine's time zone", e))
			}
		} else if err := e.parse(); err != nil {
			problems = append(problems, fmt.Sprintf("%s: ignored: %v", e, err))
		} else {
			entries = append(entries, e)
		}
	}
	return entries, problems
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// lines splits a file as any editor may have saved it, and trims each line.
func lines(text string) []string {
	all := strings.Split(lineEnds.Replace(text), "\n")
	for i, line := range all {
		all[i] = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
	}
	return all
}

// parseSetting reads "NAME = value". Quotes keep the space at a value's ends, and
// nothing is expanded.
func parseSetting(line string) (pair string, ok bool) {
	match := setting.FindStringSubmatch(line)
	if match == nil {
		return "", false
	}
	return unquote(match[1]) + "=" + unquote(match[2]), unquote(match[1]) != ""
}

func unquote(s string) string {
	if last := len(s) - 1; last > 0 && s[0] == s[last] && (s[0] == '"' || s[0] == '\'') {
		return s[1:last]
	}
	return s
}

func (e *entry) parse() (err error) {
	fields, rest := cutWords(e.text, 1)
	switch word := strings.ToLower(fields[0]); {
	case word == "@reboot":
		e.atBoot = true
	case shorthands[word] != "":
		e.schedule, err = parseSchedule(strings.Fields(shorthands[word]))
	case word[0] == '@':
		err = fmt.Errorf("%.40q is none of @reboot, @hourly, @daily, @weekly, @monthly and @yearly", fields[0])
	default:
		if fields, rest = cutWords(e.text, len(timeFields)); rest == "" {
			return errors.New("a line is either NAME=VALUE, or five time fields and a command")
		}
		e.schedule, err = parseSchedule(fields)
	}
	if err != nil {
		return err
	}
	if e.user == "" {
		if fields, rest = cutWords(rest, 1); rest == "" {
			return errors.New("in this file, a user and then a command follow the time")
		}
		e.user = fields[0]
	}
	if e.command, e.input = splitInput(rest); e.command == "" {
		return errors.New("the command is missing")
	}
	return nil
}

// cutWords takes n words off the front of s, with empty ones where it runs out.
func cutWords(s string, n int) (words []string, rest string) {
	for range n {
		end := strings.IndexFunc(s, unicode.IsSpace)
		if end < 0 {
			end = len(s)
		}
		words, s = append(words, s[:end]), strings.TrimLeftFunc(s[end:], unicode.IsSpace)
	}
	return words, s
}

var (
	beforePercent  = regexp.MustCompile(`^(\\.|[^%])*`)
	commandEscapes = strings.NewReplacer(`\\`, `\`, `\%`, "%")
	inputEscapes   = strings.NewReplacer(`\%`, "%", "%", "\n")
)

// splitInput applies cron's rule for "%": the first ends the command, and what
// follows is its input, with a new line for each further one.
func splitInput(text string) (command, input string) {
	command = beforePercent.FindString(text)
	if len(text) > len(command)+1 {
		input = strings.TrimSuffix(inputEscapes.Replace(text[len(command)+1:]), "\n") + "\n"
	}
	return commandEscapes.Replace(command), input
}
