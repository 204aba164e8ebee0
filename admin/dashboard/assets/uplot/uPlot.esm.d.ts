// Gives the copy beside this file the types of its package.
import uPlot from 'uplot'

export default uPlot
