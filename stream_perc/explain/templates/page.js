const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
const axis = { gridcolor: colour("--line"), zerolinecolor: colour("--quiet"), automargin: true };
const look = {
  paper_bgcolor: "transparent",
  plot_bgcolor: "transparent",
  font: { color: colour("--ink"), family: "system-ui, sans-serif", size: 12 },
  margin: { l: 50, r: 10, t: 10, b: 40 },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  xaxis: axis,
  yaxis: axis,
};

for (const [name, { data, layout }] of Object.entries(JSON.parse(document.getElementById("plots").textContent))) {
  Plotly.newPlot(`plot-${name}`, data, { template: { layout: look }, ...layout }, { responsive: true, displayModeBar: false });
}
