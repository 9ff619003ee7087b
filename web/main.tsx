import "@xterm/xterm/css/xterm.css";
import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/lab.css";
import "./styles/job.css";
import "./styles/set.css";
import { render } from "preact";
import { App } from "./app.tsx";

render(<App />, document.body);
