# SPDX-License-Identifier: Apache-2.0
# ci/failover-picture's chart. Like performance.gnuplot's, it reads on a white page and a dark one.
ink = "#7a828c"
set terminal svg size 900,300 dynamic noenhanced font "sans-serif,15"
set border 3 linecolor rgb ink
set tics nomirror out textcolor rgb ink
set xrange [0:3]
set xtics 0.5 format "%g s"
set ytics 100
set ylabel "MB/s received, stacked" textcolor rgb ink
set tmargin 3.5
set rmargin 3

stats $steps using ($2 + $3) nooutput
set yrange [0:STATS_max * 1.05]

set style arrow 1 nohead front linecolor rgb ink
set arrow from cut, graph 0 to cut, graph 1 arrowstyle 1
set arrow from mended, graph 0 to mended, graph 1 arrowstyle 1
set label "rail 0 is cut" at cut, graph 1.06 center textcolor rgb ink
set label "rail 0 is mended" at mended, graph 1.06 center textcolor rgb ink
set label sprintf("%d all-reduces, %d wrong bytes", allreduces, wrong) \
    at graph 1, screen 0.95 right textcolor rgb ink
set key at graph 0, screen 0.99 left top horizontal reverse Left samplen 2 textcolor rgb ink

set style fill solid noborder
plot $steps using 1:3:($2 + $3) with filledcurves linecolor "#d9730d" title "rail 0", \
    $steps using 1:3 with filledcurves x1 linecolor "#2f81f7" title "rail 1"
