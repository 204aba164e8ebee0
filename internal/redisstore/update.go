package redisstore

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/store"
)

// A mark's member of the sorted set is its kind, and then its tag in hexadecimal.
const (
	hard = 'h'
	soft = 's'
)

func appendMembers(members []string, kind byte, tags []store.Tag) []string {
	for _, tag := range tags {
		member := [1 + 16]byte{kind}
		members = append(members, string(strconv.AppendUint(member[:1], uint64(tag), 16)))
	}
	return members
}

// parseUpdate reads what the scripts return and publish: the words
//
//	epoch from through head acknowledged {member position earlier age}
//
// or none for the zero Update. It is text because Lua's numbers cannot hold an epoch or
// a tag, and Upstash's JSON cannot hold bytes.
func parseUpdate(text string) (store.Update, error) {
	const headWords, markWords = 5, 4
	const maxAge = math.MaxInt64 / 2 / uint64(time.Microsecond) // more would overflow, here or where it is taken from a time
	if text == "" {
		return store.Update{}, nil
	}
	words := strings.Fields(text)
	if len(words) < headWords || (len(words)-headWords)%markWords != 0 {
		return store.Update{}, ErrReply
	}
	valid := true
	number := func(word string, base int) uint64 {
		n, err := strconv.ParseUint(word, base, 64)
		valid = valid && err == nil
		return n
	}
	update := store.Update{
		Epoch:        number(words[0], 16),
		From:         number(words[1], 10),
		Through:      number(words[2], 10),
		Head:         number(words[3], 10),
		Acknowledged: number(words[4], 10),
	}
	if words = words[headWords:]; len(words) > 0 {
		update.Marks = make([]store.Mark, 0, len(words)/markWords)
	}
	for ; len(words) > 0; words = words[markWords:] {
		kind := words[0][0]
		valid = valid && (kind == hard || kind == soft)
		update.Marks = append(update.Marks, store.Mark{
			Tag:      store.Tag(number(words[0][1:], 16)),
			Soft:     kind == soft,
			Position: number(words[1], 10),
			Earlier:  number(words[2], 10),
			Age:      time.Duration(min(number(words[3], 10), maxAge)) * time.Microsecond,
		})
	}
	if !valid {
		return store.Update{}, ErrReply
	}
	return update, nil
}
