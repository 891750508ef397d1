# SPDX-License-Identifier: Apache-2.0
# ci/performance's chart, from chart_data in performance.jq. It has no background, and only mid
# tones, so that it reads on a white page and on a dark one.
ink = "#7a828c"
set terminal svg size 900,420 dynamic noenhanced font "sans-serif,14"
set linetype 1 linecolor "#2f81f7" linewidth 2.5 pointtype 7
set linetype 2 linecolor "#d9730d" linewidth 2 pointtype 5
set linetype 3 linecolor "#2da44e" linewidth 2 pointtype 9
set linetype 4 linecolor "#bf5ad1" linewidth 2 pointtype 13
set pointsize 0.6

set border 3 linecolor rgb ink
set tics nomirror textcolor rgb ink
set grid ytics linetype 1 linewidth 0.3 linecolor rgb ink
set logscale x 2
set xrange [10:6 << 20]
set xtics ("16 B" 16, "256 B" 256, "4 KiB" 4 << 10, "64 KiB" 64 << 10, "1 MiB" 1 << 20)
set xlabel "message size" textcolor rgb ink
set yrange [0:1.2 < *]
set arrow from graph 0, first 1 to graph 1, first 1 nohead dashtype 2 linecolor rgb ink

set multiplot layout 1,2 margins 0.1,0.98,0.25,0.87 spacing 0.07
set title "tcp latency (lower is better)" textcolor rgb ink
set ylabel "ratio to bare libfabric ".libfabric textcolor rgb ink
set key at screen 0.5,0.01 center bottom vertical maxrows 1 reverse Left samplen 2 textcolor rgb ink
plot for [i = 1:plugins] $latency using 1:i + 1 with linespoints title columnheader

set title "tcp bandwidth (higher is better)"
unset ylabel
unset key
plot for [i = 1:plugins] $bandwidth skip 1 using 1:i + 1 with linespoints
unset multiplot
