package cron

import (
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // the host need have none
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse("2006-01-02 15:04:05", text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestSchedules(t *testing.T) {
	for _, c := range []struct {
		when, zone, after string
		want              string // the next runs, in UTC, without the year
	}{
		{"*/20 * * * *", "UTC", "2030-01-01 00:20:00", "01-01 00:40, 01-01 01:00"},
		{"05 9-17/4,23 * * *", "UTC", "2030-01-01 13:04:59", "01-01 13:05, 01-01 17:05, 01-01 23:05"},
		{"0 0 * * 7", "UTC", "2030-01-01 00:00:00", "01-06 00:00, 01-13 00:00"},
		{"0 0 * * 6-7", "UTC", "2030-01-01 00:00:00", "01-05 00:00, 01-06 00:00, 01-12 00:00"},
		{"0 0 * FEB Mon-tuesday", "UTC", "2030-01-01 00:00:00", "02-04 00:00, 02-05 00:00, 02-11 00:00"},
		{"0 0 2,15 * fri", "UTC", "2030-01-01 00:00:00", "01-02 00:00, 01-04 00:00, 01-11 00:00, 01-15 00:00"},
		{"0 0 */2 * fri", "UTC", "2030-01-01 00:00:00", "01-11 00:00, 01-25 00:00"},
		{"0 0 1-7 * */7", "UTC", "2030-01-01 00:00:00", "01-06 00:00, 02-03 00:00"},
		{"0 0 29 2 *", "UTC", "2030-01-01 00:00:00", "02-29 00:00"},
		{"0 0 31 2 *", "UTC", "2030-01-01 00:00:00", "never"},
		{"@hourly", "Asia/Kolkata", "2030-01-01 00:00:00", "01-01 00:30"},
		{"@daily", "Europe/Berlin", "2030-01-01 00:00:00", "01-01 23:00"},
		{"@weekly", "UTC", "2030-01-01 00:00:00", "01-06 00:00"},
		{"@monthly", "UTC", "2030-01-01 00:00:00", "02-01 00:00"},
		{"@yearly", "Europe/Berlin", "2030-01-01 00:00:00", "12-31 23:00"},
		// Berlin skips from 2:00 to 3:00 at 1:00 UTC on 31 March, and goes back on 27 October.
		{"30 2 * * *", "Europe/Berlin", "2030-03-30 00:00:00", "03-30 01:30, 03-31 01:00, 04-01 00:30"},
		{"0 3 * * *", "Europe/Berlin", "2030-03-31 00:00:00", "03-31 01:00, 04-01 01:00"},
		{"30 * * * *", "Europe/Berlin", "2030-03-31 00:00:00", "03-31 00:30, 03-31 01:30"},
		{"* 2 25-31 3 */7", "Europe/Berlin", "2030-01-01 00:00:00", "never"},
		{"30 2 * * *", "Europe/Berlin", "2030-10-27 00:00:00", "10-27 00:30, 10-28 01:30"},
		{"30 2 * * *", "Europe/Berlin", "2030-10-27 01:10:00", "10-28 01:30"},
		{"*/30 2 * * *", "Europe/Berlin", "2030-10-26 23:00:00", "10-27 00:00, 10-27 00:30, 10-27 01:00, 10-27 01:30, 10-28 01:00"},
		{"@daily", "America/Santiago", "2030-09-07 12:00:00", "09-08 04:00, 09-09 03:00"},
		{"0 12 * * *", "Europe/Berlin", "2040-12-30 00:00:00", "12-30 11:00, 12-31 11:00, 01-01 11:00"},
	} {
		zone, err := time.LoadLocation(c.zone)
		entries, problems := parseCrontab("f", "u", c.when+" true")
		if err != nil || len(problems) > 0 {
			t.Fatal(err, problems)
		}
		var runs []string
		for run := at(t, c.after); len(runs) <= strings.Count(c.want, ","); {
			if run = entries[0].schedule.next(run, zone); run.IsZero() {
				runs = append(runs, "never")
			} else {
				runs = append(runs, run.UTC().Format("01-02 15:04"))
			}
		}
		if got := strings.Join(runs, ", "); got != c.want {
			t.Errorf("%q in %s after %s: got %s, want %s", c.when, c.zone, c.after, got, c.want)
		}
	}
}

func TestPercentSigns(t *testing.T) {
	for text, want := range map[string][2]string{
		`date +\%s # kept`:  {"date +%s # kept", ""},
		`cat%a%%b\%c\n`:     {"cat", "a\n\nb%c\\n\n"},
		`cat%a%`:            {"cat", "a\n"},
		`cat%`:              {"cat", ""},
		`cat%a\\%b`:         {"cat", "a\\%b\n"},
		`printf 'a\n' \\%b`: {`printf 'a\n' \`, "b\n"},
		`echo \`:            {`echo \`, ""},
	} {
		if command, input := splitInput(text); [2]string{command, input} != want {
			t.Errorf("%s: got %q and %q, want %q", text, command, input, want)
		}
	}
}

func TestCrontabsAsEditorsSaveThem(t *testing.T) {
	const plain = "# note\nA = ' x '\n\n1 2 * * * root echo a=b\nB=$A\n@reboot root two\n"
	for name, text := range map[string]string{
		"plain": plain, "BOM": "\ufeff" + plain, "no last newline": strings.TrimSpace(plain),
		"CRLF": strings.ReplaceAll(plain, "\n", "\r\n"), "CR": strings.ReplaceAll(plain, "\n", "\r"),
		"padded": strings.ReplaceAll(plain, "\n", " \n\t"), "pasted": strings.ReplaceAll(plain, "* ", "*\u00a0\t"),
	} {
		e, problems := parseCrontab("f", "", text)
		if len(e) != 2 || len(problems) > 0 {
			t.Fatalf("%s: got %v and %q", name, e, problems)
		}
		if e[0].line != 4 || e[0].user != "root" || e[0].command != "echo a=b" || !slices.Equal(e[0].env, []string{"A= x "}) ||
			!e[1].atBoot || e[1].command != "two" || !slices.Equal(e[1].env, []string{"A= x ", "B=$A"}) {
			t.Errorf("%s: got %+v and %+v", name, *e[0], *e[1])
		}
	}
}

func TestABadLineIsNamedAndCostsOnlyItself(t *testing.T) {
	for line, want := range map[string]string{
		"60 * * * * root x":     `the minute is "60"`,
		"*/0 * * * * root x":    "the minute",
		"5/10 * * * * root x":   "the minute",
		", * * * * root x":      "the minute",
		"* TZ=x * * * root x":   "the hour",
		"* 22-2 * * * root x":   "the hour",
		"* * 0 * * root x":      "the day of the month",
		"* * * 13 * root x":     "the month",
		"* * * * 8 root x":      "the day of the week",
		"* * * * root x":        `the day of the week is "root"`,
		"* * * * * x":           "a user and then a command",
		"* * * * * root %in":    "the command is missing",
		"@every 1h root x":      "is none of",
		"export A=b":            "NAME=VALUE",
		"CRON_TZ=Europe/Berlin": "has no effect",
	} {
		entries, problems := parseCrontab("f", "", "\n"+line+"\n@daily root good\n")
		if len(entries) != 1 || len(problems) != 1 || !strings.HasPrefix(problems[0], "f:2: ") || !strings.Contains(problems[0], want) {
			t.Errorf("%s: got %v and %q, want a problem with %q", line, entries, problems, want)
		}
	}
}

func FuzzCrontab(f *testing.F) {
	f.Add("A='b'\n*/5 1-3,7 * jan sun root cat%a\\%b\n@reboot root true")
	f.Fuzz(func(t *testing.T, text string) {
		now := time.Unix(2e9, 0)
		entries, _ := parseCrontab("f", "", text)
		for _, e := range entries {
			if e.atBoot {
				continue
			}
			if next := e.schedule.next(now, time.UTC); !next.IsZero() && !next.After(now) {
				t.Errorf("%q is next due at %s", e.text, next)
			}
		}
	})
}
