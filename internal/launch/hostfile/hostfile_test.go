package hostfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(text string) ([]Entry, error) { return Read("hosts", strings.NewReader(text)) }

func TestSpellings(t *testing.T) {
	for want, spellings := range map[Entry][]string{
		{Name: "h", Slots: 1}: {"h", "h\n", "\n\n  h  # the one\n#other\n", "\ufeffh\r\n", "# old Mac\rh\r"},
		{Name: "h", Slots: 2}: {"h:2", "h slots=2", "h\tslots=2\r\n", "h SLOTS = 2", "h cpu=2", "h count=2#x", "h\u00a0slots=2",
			"h 2", "h: 2", "h : 2,", "h 2 all.q@h UNDEFINED", "h 2 all.q@h.test 0,0:0,1", "// h:9\nh:2 // two", "/* a\nb */ h /**/ 2"},
		{Name: "h"}:                               {"h slots=0", "h:0", "h 0"},
		{Name: "h", Slots: 2, MaxSlots: 4}:        {"h slots=2 max_slots=4", "h:2 max-slots=4", "h 2 max_slots=4"},
		{Name: "h", Slots: 4, MaxSlots: 4}:        {"h max_slots=4"},
		{User: "u", Name: "h.test", Slots: 3}:     {"u@h.test:3", "h.test:3 user=u", "h.test username=u slots=3"},
		{Name: "10.0.0.1", Slots: 2}:              {"10.0.0.1:2", "[10.0.0.1]:2"},
		{Name: "fd00::1", Slots: 1}:               {"fd00::1", "[fd00::1]", "[FD00:0::1]:1"},
		{Name: "fd00::1:2", Slots: 2}:             {"[fd00::1:2]:2", "fd00::1:2 slots=2"},
		{User: "u", Name: "fe80::1%e0", Slots: 1}: {"u@fe80::1%e0", "u@[fe80::1%e0]"},
	} {
		for _, text := range spellings {
			entries, err := read(text)
			require.NoError(t, err, "%q", text)
			assert.Equal(t, []Entry{want}, entries, "%q", text)
		}
	}
	entries, err := ParseList("a:2, u@b \n[::1]:3,\n")
	require.NoError(t, err)
	assert.Equal(t, []Entry{{Name: "a", Slots: 2}, {User: "u", Name: "b", Slots: 1}, {Name: "::1", Slots: 3}}, entries)
}

func TestMistakes(t *testing.T) {
	for line, want := range map[string]string{
		"h slots=x":                      `slots is "x", not a number`,
		"h:-1":                           "from 0 to 65536",
		"h max_slots=0":                  "from 1 to 65536",
		"h:0 slots=0":                    "slots is given twice",
		"h:":                             `slots is ""`,
		"h:2 slots=2":                    "slots is given twice",
		"h slots=3 max_slots=2":          "less than slots",
		"h 2 3":                          `unexpected "3"`,
		"h g":                            `unexpected "g"`,
		"n[4-1]":                         "not a range",
		"n[1-":                           "not a range",
		"n[]":                            "not a range",
		"n[a-c]":                         "not a range",
		"n[1]]":                          "not a host's name",
		"-o[1-2]":                        "not a host's name",
		"n[1-2];id":                      "not a host's name",
		"n[0-4096]":                      "past the limit of 4096 hosts",
		"n[1-999999999999999999]":        "past the limit of 4096 hosts",
		"r[1-4096]n[1-4096]c[1-4096]":    "past the limit of 4096 hosts",
		"a[1-4000],b[1-97]":              "past the limit of 4096 hosts",
		"n" + strings.Repeat("[1]", 300): "too long",
		"a,,b":                           "not a host's name",
		"a@b@c":                          "more than one @",
		"u@h user=v":                     "user is given twice",
		"-oProxyCommand":                 "not a host's name",
		"-l@h":                           "not a user's name",
		"h;id":                           "not a host's name",
		"h ifhn=e0":                      "tcp_if",
		"fd00::1:2":                      `write "[fd00::1:2]" or "[fd00::1]:2"`,
		"[fd00::1":                       "not [address]",
		"[fd00::1]2":                     "not [address]",
		"[h]":                            "not an address",
		"fe80::1":                        "needs a zone",
		"fe80::1%$(id)":                  "not an address",
	} {
		_, err := read("good\r\n\n" + line)
		require.ErrorContains(t, err, want, line)
		require.Regexp(t, `^hosts:3: .*; want \[user@\]host`, err.Error())
	}
	_, err := read("# nothing\n")
	require.ErrorContains(t, err, "hosts: no hosts")
	_, err = read(strings.Repeat("h\n", maxBytes))
	require.ErrorContains(t, err, "at most 16 MiB")
	_, err = read(strings.Repeat("h\n", MaxEntries+1))
	require.ErrorContains(t, err, "more than 524288 entries")
	_, err = read("h" + strings.Repeat("=", maxLine))
	require.ErrorContains(t, err, "a line has at most 1 MiB")
	_, err = read("n[1-4096]" + strings.Repeat("[0000000001]", 30))
	require.ErrorContains(t, err, "too long")
	_, err = read("a\n/* b\n")
	require.ErrorContains(t, err, "does not end")
	_, err = read("\xff\xfeh\x00")
	require.ErrorContains(t, err, "save it as UTF-8")
}

func TestRanges(t *testing.T) {
	for list, want := range map[string]string{
		"n[01-03]":          "n01 n02 n03",
		"n[8-10,003],m":     "n8 n9 n10 n003 m",
		"r[1-2]n[1,3]-ib:2": "r1n1-ib r1n3-ib r2n1-ib r2n3-ib",
		"u@10.0.0.[1-2]":    "10.0.0.1 10.0.0.2",
	} {
		entries, err := ParseList(list)
		require.NoError(t, err)
		var names []string
		for _, e := range entries {
			names = append(names, e.Name)
		}
		assert.Equal(t, want, strings.Join(names, " "))
	}
	entries, err := read("u@n[1-4096] slots=2 max_slots=3")
	require.NoError(t, err)
	require.Len(t, entries, MaxHosts)
	assert.Equal(t, Entry{User: "u", Name: "n4096", Slots: 2, MaxSlots: 3}, entries[MaxHosts-1])
}

func TestIndex(t *testing.T) {
	entries, err := ParseList("a,b.x.test,c.x.test,c.y.test,10.0.0.1")
	require.NoError(t, err)
	index := NewIndex(entries)
	for name, want := range map[string]string{
		"A": "a", "a.x.test.": "a", "b": "b.x.test", "c.y.test": "c.y.test", "10.0.0.1": "10.0.0.1",
		"b.y.test": "", "c": "", "10.0.0.2": "", "": "",
	} {
		e, found := index.Find(name)
		assert.Equal(t, want, e.Name, name)
		assert.Equal(t, want != "", found, name)
	}
}

// checkEntries requires names that are safe as arguments, and that read the same when written out.
func checkEntries(t *testing.T, entries []Entry) {
	require.NotEmpty(t, entries)
	for _, e := range entries[max(len(entries)-16, 0):] { // a range may give thousands
		require.Regexp(t, `^(\w[\w.-]*)? [\w:][\w.:%-]*$`, e.User+" "+e.Name)
		line := fmt.Sprint(e.Name, " slots=", e.Slots)
		if e.User != "" {
			line = e.User + "@" + line
		}
		if e.MaxSlots != 0 {
			line += fmt.Sprint(" max_slots=", e.MaxSlots)
		}
		again, err := read(line)
		require.NoError(t, err)
		require.Equal(t, []Entry{e}, again)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("a slots=2 max_slots=4 # first\r\nu@b:3\n[fe80::1%e0]:2 user=v\nfd00::1\nn[01-02,7] 0 q@n UNDEFINED // x\n/* y */")
	f.Fuzz(func(t *testing.T, text string) {
		if entries, err := read(text); err == nil {
			checkEntries(t, entries)
		} else {
			require.Regexp(t, `^hosts:[^\n\x1b]*$`, err.Error())
		}
	})
}

func FuzzParseList(f *testing.F) {
	f.Add("a:2,u@b,[fd00::1]:3,::1,r[1-2]n[08-10],")
	f.Fuzz(func(t *testing.T, list string) {
		if entries, err := ParseList(list); err == nil {
			checkEntries(t, entries)
		}
	})
}
