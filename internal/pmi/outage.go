package pmi

import "time"

// LongestSilence returns how long an outage of a given length can hold up a TCP stream. TCP doubles its pause after
// each loss, so it may try again only after twice that length and its first pause of 0.2 s. The next hop's address may
// take ARP another second.
func LongestSilence(outage time.Duration) time.Duration { return 2*outage + 1500*time.Millisecond }
